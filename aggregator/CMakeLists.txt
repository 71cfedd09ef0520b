# The aggregator and the kvmfleet program.
add_subdirectory(store)
add_subdirectory(clickhouse)
add_subdirectory(pki)
add_subdirectory(query)
add_subdirectory(recent)
add_subdirectory(analysis)
add_subdirectory(generated)
add_subdirectory(cli)
add_subdirectory(metrics)
add_subdirectory(ingest)

add_executable(kvmfleet-aggregator main.c move_in.c service.c settings.c)
target_link_libraries(kvmfleet-aggregator PRIVATE clickhouse ingest service)
