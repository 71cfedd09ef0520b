add_library(recording STATIC input.c perf_events.c perf_file.c perf_file_header.c
                             perf_file_injected.c perf_format.c
                             recording.c stream_format.c)
target_link_libraries(recording PUBLIC stream PRIVATE trace PkgConfig::libzstd)
