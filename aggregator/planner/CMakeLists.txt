add_library(planner STATIC
    catch_up.c
    digested.c
    edges.c
    guest_lookup.c
    host_statuses.c
    plan.c
    query_job.c
    retrieval.c
    scope_index.c)
target_link_libraries(planner PUBLIC query recent store)
