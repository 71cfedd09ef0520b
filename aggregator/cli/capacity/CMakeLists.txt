add_library(capacity STATIC
    command.c
    failover.c
    figure.c
    inventory.c
    outlook.c
    page.c
    page_chart.c
    place.c
    purchase.c
    survey.c
    tables.c
    text.c
    usage.c
    what_if.c
    wording.c)
target_link_libraries(capacity PUBLIC cli PRIVATE analysis history m)
