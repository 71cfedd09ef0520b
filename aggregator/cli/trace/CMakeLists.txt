add_library(trace_command STATIC code.c code_names.c code_output.c
                                 follow.c hosts.c outcome.c tables.c timeline.c
                                 timeline_files.c timeline_output.c trace.c wait_loop.c)
target_link_libraries(trace_command PUBLIC cli PRIVATE samples)
