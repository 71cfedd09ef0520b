add_library(trace STATIC culprit.c formats.c keys.c symbols.c)
target_link_libraries(trace PUBLIC model PkgConfig::libtraceevent PRIVATE Threads::Threads)
