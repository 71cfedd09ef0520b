add_library(output STATIC
    cell.c
    column_choice.c
    facts.c
    html.c
    json.c
    ledger_bar.c
    listing.c
    marks.c
    output.c
    page.c
    paragraph.c
    sheet.c
    sheet_csv.c
    sheet_json.c
    sheet_text.c
    stacks.c
    text.c)
target_link_libraries(output PUBLIC query PkgConfig::jansson PRIVATE m)
