add_library(query STATIC answer.c column.c figures.c filter.c fold.c gaps.c label.c meaning.c
                         names.c order.c query.c roster.c stretches.c table.c)
target_link_libraries(query PUBLIC stream PRIVATE PkgConfig::libpcre2-8 m)
