add_library(store STATIC
    block.c
    day_sum.c
    import.c
    placement.c
    retention.c
    roller.c
    store.c
    stored_rollup.c)
target_link_libraries(store PUBLIC stream PkgConfig::libzstd PRIVATE PkgConfig::libdeflate)

add_subdirectory(clickhouse)
add_subdirectory(sqlite)
