# The registry uses this too.
add_library(database STATIC database.c)
target_link_libraries(database PUBLIC base PkgConfig::sqlite3)

add_library(sqlite_store STATIC
    backup.c
    day_sums.c
    disk.c
    disk_quota.c
    fetch.c
    open.c
    read.c
    rescue.c
    roll.c
    room.c
    scan.c
    trim.c
    write.c)
target_link_libraries(sqlite_store PUBLIC store
                      PRIVATE database PkgConfig::libdeflate Threads::Threads)
