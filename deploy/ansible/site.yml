# Puts the agent on every host of the group `hypervisors`. docs/install.md shows the call.
- name: Roll out the kvmfleet agent
  hosts: hypervisors
  become: true
  roles:
    - kvmfleet_agent
