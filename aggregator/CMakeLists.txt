# The aggregator and the kvmfleet program.
add_subdirectory(store)
add_subdirectory(query)
add_subdirectory(cli)
add_subdirectory(ingest)
