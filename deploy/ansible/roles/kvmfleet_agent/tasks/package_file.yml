- name: Copy the package
  ansible.builtin.copy:
    src: "{{ kvmfleet_agent_package_file }}"
    dest: "{{ kvmfleet_agent_package_copy }}"
    mode: "0644"

- name: Install the Debian package
  ansible.builtin.apt:
    deb: "{{ kvmfleet_agent_package_copy }}"
  when: kvmfleet_agent_package_copy is search('deb$')

# The file is the operator's own build, which nobody has signed.
- name: Install the RPM package
  ansible.builtin.dnf:
    name: "{{ kvmfleet_agent_package_copy }}"
    state: present
    disable_gpg_check: true
  when: kvmfleet_agent_package_copy is search('rpm$')
