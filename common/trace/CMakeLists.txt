add_library(trace STATIC culprit.c decoder.c fold.c fold_cells.c fold_ledger.c fold_spans.c
                         fold_tasks.c formats.c keys.c order.c perf_features.c perf_records.c single_events.c symbols.c
                         chain.c fold_hostwork.c fold_sleeps.c fold_stints.c kallsyms.c phrases.c)
target_link_libraries(trace PUBLIC model PkgConfig::libtraceevent PRIVATE Threads::Threads)
