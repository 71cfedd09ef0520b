add_subdirectory(output)
add_subdirectory(screen)
add_subdirectory(source)

add_library(cli STATIC
    detail.c
    events.c
    fleet_window.c
    moment.c
    names.c
    preset.c
    query_options.c
    report.c)
target_link_libraries(cli PUBLIC output source PRIVATE m)

add_subdirectory(capacity)
add_subdirectory(explain)
add_subdirectory(history)
add_subdirectory(rebalance)
add_subdirectory(stat)
add_subdirectory(top)
add_subdirectory(trace)

add_executable(kvmfleet backup.c check_config.c generate.c hosts.c import.c main.c pki.c
                        pki_registry.c)
target_link_libraries(kvmfleet PRIVATE capacity cli explain generated history pki rebalance sqlite_store
                                       stat top trace_command)
