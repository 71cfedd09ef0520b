# The programs and libraries that run on a hypervisor.
