add_library(guests STATIC apicv.c arguments.c cpu_flags.c devices.c domain.c lookup_pool.c guests.c
                          identity.c lookup.c platforms.c process.c setup.c taps.c disk_name.c)
target_link_libraries(guests PUBLIC model PRIVATE PkgConfig::expat PkgConfig::jansson Threads::Threads)
