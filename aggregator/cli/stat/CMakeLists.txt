add_library(stat STATIC batch.c command.c counts.c fields.c keys.c logbook.c monitor.c options.c
                        reasons.c sampler.c screen.c statistics.c)
target_link_libraries(stat PUBLIC cli PRIVATE screen top PkgConfig::libpcre2-8)
