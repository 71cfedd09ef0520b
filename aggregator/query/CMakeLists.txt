add_library(query STATIC
    advice.c
    answer.c
    column.c
    excerpt.c
    figures.c
    filter.c
    finish.c
    fold.c
    gaps.c
    gauges.c
    label.c
    lineage.c
    link.c
    load.c
    marks.c
    meaning.c
    names.c
    order.c
    peaks.c
    query.c
    roster.c
    series.c
    steps.c
    stretches.c
    sums.c
    table.c)
target_link_libraries(query PUBLIC stream PRIVATE PkgConfig::libpcre2-8 m)
