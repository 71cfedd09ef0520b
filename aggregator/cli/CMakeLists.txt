add_executable(kvmfleet main.c)
target_link_libraries(kvmfleet PRIVATE query)
