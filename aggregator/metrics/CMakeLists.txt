add_library(metrics STATIC board.c endpoint.c exposition.c families.c labels.c receipts.c settings.c
                           snapshot.c usage.c verdict.c)
target_link_libraries(metrics PUBLIC diagnosis net
                      PRIVATE PkgConfig::libmicrohttpd PkgConfig::zlib m)
