add_executable(kvmfleet main.c pki.c pki_authority.c)
target_link_libraries(kvmfleet PRIVATE net query)
