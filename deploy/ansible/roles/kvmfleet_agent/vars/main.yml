kvmfleet_agent_paths:
  identity: /var/lib/kvmfleet-agent/identity.pem
  spool: /var/lib/kvmfleet-agent/spool
kvmfleet_agent_all_settings: >-
  {{ kvmfleet_agent_paths | combine({'server': kvmfleet_agent_server}, kvmfleet_agent_settings) }}
kvmfleet_agent_package_copy: /var/cache/kvmfleet-agent.{{ kvmfleet_agent_package_file.split('.') | last }}
