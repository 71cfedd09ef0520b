add_library(store STATIC block.c database.c sqlite_open.c sqlite_read.c sqlite_write.c)
target_link_libraries(store PUBLIC stream PkgConfig::libzstd PRIVATE PkgConfig::sqlite3 PkgConfig::zlib)
