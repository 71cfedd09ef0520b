add_library(service STATIC supervisor.c)
target_link_libraries(service PUBLIC base PkgConfig::libuv PRIVATE PkgConfig::libsystemd)
