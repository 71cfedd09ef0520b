# The aggregator, as HOST or HOST:PORT.
kvmfleet_agent_server: ""

# From `kvmfleet pki token`. Only a host that has no identity yet needs it.
kvmfleet_agent_token: "{{ lookup('ansible.builtin.env', 'KVMFLEET_TOKEN') }}"

# The host's name in the fleet.
kvmfleet_agent_name: "{{ inventory_hostname }}"

# A .deb or .rpm on the control machine. If empty, the package comes from the host's repositories.
kvmfleet_agent_package_file: ""

# Such as {rack: r12}.
kvmfleet_agent_labels: {}

# Further keys of agent.conf, such as {allow-trace: true, spool-size: 500M}.
kvmfleet_agent_settings: {}
