add_library(clickhouse STATIC
    binary.c
    client.c
    commit.c
    cover.c
    exchange.c
    journal.c
    layout.c
    listing.c
    location.c
    migration.c
    move.c
    open.c
    ranking.c
    read.c
    reshard.c
    roll.c
    scan.c
    schema.c
    sums.c
    trim.c
    visit.c
    writer.c)
target_link_libraries(clickhouse PUBLIC net store PRIVATE PkgConfig::libcurl Threads::Threads)
