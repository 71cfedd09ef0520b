- name: Check that the aggregator is named
  ansible.builtin.assert:
    that: kvmfleet_agent_server | length > 0
    fail_msg: Set kvmfleet_agent_server to the aggregator's address.
    quiet: true

- name: Look for the host's identity
  ansible.builtin.stat:
    path: "{{ kvmfleet_agent_all_settings.identity }}"
    get_checksum: false
  register: kvmfleet_agent_identity

# With nothing for its standard input, enroll would wait on the terminal of ssh.
- name: Check that a new host has a token
  ansible.builtin.assert:
    that: kvmfleet_agent_identity.stat.exists or kvmfleet_agent_token | default('', true) | trim | length > 0
    fail_msg: This host has no identity yet. Set KVMFLEET_TOKEN to a token from `kvmfleet pki token`.
    quiet: true

- name: Install the package from the host's repositories
  ansible.builtin.package:
    name: kvmfleet-agent
  when: kvmfleet_agent_package_file | length == 0

- name: Install the package from a file
  ansible.builtin.include_tasks: package_file.yml
  when: kvmfleet_agent_package_file | length > 0

- name: Write the settings
  ansible.builtin.template:
    src: agent.conf.j2
    dest: /etc/kvmfleet/agent.conf
    mode: "0644"
    validate: kvmfleet-agent --check-config --config %s
  notify: Restart kvmfleet-agent

# On standard input, the token stays out of the process list.
- name: Enrol the host
  ansible.builtin.command:
    argv: [kvmfleet-agent, enroll, --token-file, "-", --name, "{{ kvmfleet_agent_name }}"]
    stdin: "{{ kvmfleet_agent_token }}"
    creates: "{{ kvmfleet_agent_all_settings.identity }}"
  register: kvmfleet_agent_enrolment
  failed_when: false
  no_log: true

- name: Say why the enrolment failed
  ansible.builtin.fail:
    msg: "{{ kvmfleet_agent_enrolment.stderr | default(kvmfleet_agent_enrolment.msg, true) }}"
  when: kvmfleet_agent_enrolment.rc | default(0) != 0

- name: Start the agent
  ansible.builtin.systemd:
    name: kvmfleet-agent
    enabled: true
    state: started
  register: kvmfleet_agent_service
