add_library(source STATIC
    backlog.c
    census.c
    conversation.c
    files.c
    local_agent.c
    overlaps.c
    pipe_reader.c
    recorded.c
    remote.c
    source.c
    trace_call.c)
target_link_libraries(source PUBLIC net query recording PRIVATE Threads::Threads)
