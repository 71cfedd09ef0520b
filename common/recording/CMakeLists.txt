add_library(recording STATIC input.c recording.c stream_format.c)
target_link_libraries(recording PUBLIC stream)
