# The aggregator and the kvmfleet program.
add_subdirectory(store)
