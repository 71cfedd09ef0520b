add_library(server STATIC
    access.c
    admission.c
    exporters.c
    fleet_time.c
    maintenance.c
    monitor.c
    peers.c
    presence.c
    query_pool.c
    registry_queue.c
    relay.c
    server.c
    throttle.c
    timekeeping.c)
target_link_libraries(server PUBLIC ingest metrics pki planner PRIVATE PkgConfig::libdeflate)
