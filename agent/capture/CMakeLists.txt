add_library(capture STATIC capture.c context.c gauges.c host.c host_tuning.c perf_facts.c perf_method.c perf_rings.c settings.c
                           bpf/loader.c bpf/method.c bpf/programs.c bpf/rows.c bpf/slot_reader.c bpf/tracepoints.c
                           bpf/vcpus.c bpf/timed_span_rows.c bpf/timed_spans.c
                           bpf/usage.c bpf/block.c bpf/disk.c bpf/requests.c bpf/life.c bpf/life_story.c)
target_link_libraries(capture PUBLIC guests privilege resources samples PkgConfig::libuv PRIVATE bpf_programs)

add_library(replay STATIC replay.c)
target_link_libraries(replay PUBLIC recording PkgConfig::libuv)
