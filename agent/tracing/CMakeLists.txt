add_library(tracing STATIC settings.c tracer.c watch.c)
target_link_libraries(tracing PUBLIC capture stream)
