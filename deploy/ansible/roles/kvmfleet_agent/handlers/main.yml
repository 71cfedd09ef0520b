# A reload cannot apply every setting. The spool carries the host's data across a restart.
- name: Restart kvmfleet-agent
  ansible.builtin.systemd:
    name: kvmfleet-agent
    state: restarted
  when: kvmfleet_agent_service is not changed
