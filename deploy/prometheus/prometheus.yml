# Scrapes an aggregator on this machine that has `metrics-listen = 7421`. The alerts know the
# aggregator by the name of this job.
global:
  scrape_interval: 30s
  evaluation_interval: 30s

rule_files:
  - rules.yml
  - alerts.yml

scrape_configs:
  - job_name: kvmfleet
    static_configs:
      - targets: ["127.0.0.1:7421"]
