add_library(capacity STATIC
    command.c
    figure.c
    for_scripts.c
    page.c
    page_chart.c
    place.c
    sheets.c
    survey.c
    text.c
    wording.c)
target_link_libraries(capacity PUBLIC cli PRIVATE analysis history m)
