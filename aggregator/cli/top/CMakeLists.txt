add_library(top STATIC choices.c command.c cursor.c examiner.c findings_page.c footer.c header.c
                       help.c keys.c layout.c menu.c
                       pen.c period.c probes.c rows.c screen.c session.c sparkline.c summary.c
                       terminal.c top.c view.c)
target_link_libraries(top PUBLIC cli explain PRIVATE PkgConfig::ncursesw m)
# Macros such as move(), erase() and lines would take over ordinary names.
target_compile_definitions(top PRIVATE NCURSES_NOMACROS)
