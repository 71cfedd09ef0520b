add_library(analysis STATIC comparison.c student.c)
target_link_libraries(analysis PUBLIC base PRIVATE m)
