add_library(service STATIC reload.c supervisor.c)
target_link_libraries(service PUBLIC base PkgConfig::libuv)
