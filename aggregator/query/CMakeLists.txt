add_library(query STATIC answer.c column.c label.c)
target_link_libraries(query PUBLIC stream PRIVATE m)
