add_library(recent STATIC cast.c digest.c digest_show.c digest_sum.c live.c recent.c)
set_source_files_properties(digest_sum.c PROPERTIES COMPILE_OPTIONS -ftree-vectorize)
target_link_libraries(recent PUBLIC store PRIVATE query Threads::Threads)
