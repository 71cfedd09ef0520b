# Tracepoints' samples, and how they fold into intervals.
add_library(samples STATIC culprit.c decoder.c fold.c fold_cells.c fold_ledger.c fold_spans.c
                         fold_tasks.c formats.c keys.c order.c perf_features.c perf_records.c single_events.c symbols.c
                         chain.c fold_hostwork.c fold_sleeps.c fold_timed_spans.c kallsyms.c interned_keys.c)
target_link_libraries(samples PUBLIC model PkgConfig::libtraceevent PRIVATE Threads::Threads)

# The files that hold samples or intervals.
add_library(recording STATIC all_formats.c foreign_file.c input.c perf_events.c perf_file.c
                             perf_file_header.c perf_file_injected.c recording.c stream_format.c
                             folding.c trace_dat_events.c trace_dat_file.c window.c)
target_link_libraries(recording PUBLIC stream PRIVATE samples PkgConfig::libtracecmd PkgConfig::libzstd)
