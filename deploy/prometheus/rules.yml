# Each host's rates over the time that it measured, as `kvmfleet report` works them out, so that a
# gap does not lower them. The last line of each ends the series when the host falls silent, or the
# probe set goes off, and not five minutes later.
groups:
  - name: kvmfleet-rates
    rules:
      - record: host_class:kvmfleet_host_exits:rate5m
        expr: |
          rate(kvmfleet_host_exits_total[5m])
            / ignoring (class) group_left ()
          (rate(kvmfleet_host_exits_measured_seconds_total[5m]) > 0)
            and kvmfleet_host_exits_total
      - record: host_class:kvmfleet_host_exit_handling_seconds:rate5m
        expr: |
          rate(kvmfleet_host_exit_handling_seconds_total[5m])
            / ignoring (class) group_left ()
          (rate(kvmfleet_host_exit_handling_measured_seconds_total[5m]) > 0)
            and kvmfleet_host_exit_handling_seconds_total
      - record: host_class:kvmfleet_host_exit_cpu_seconds:rate5m
        expr: |
          rate(kvmfleet_host_exit_cpu_seconds_total[5m])
            / ignoring (class) group_left ()
          (rate(kvmfleet_host_exit_cpu_measured_seconds_total[5m]) > 0)
            and kvmfleet_host_exit_cpu_seconds_total
      - record: host_state:kvmfleet_host_vcpu_seconds:rate5m
        expr: |
          rate(kvmfleet_host_vcpu_seconds_total[5m])
            / ignoring (state) group_left ()
          (rate(kvmfleet_host_vcpu_measured_seconds_total[5m]) > 0)
            and kvmfleet_host_vcpu_seconds_total
