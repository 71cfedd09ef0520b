add_library(stat STATIC batch.c command.c counts.c fields.c logbook.c options.c reasons.c sampler.c)
target_link_libraries(stat PUBLIC cli PRIVATE PkgConfig::libpcre2-8)
