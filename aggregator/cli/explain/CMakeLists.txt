add_library(explain STATIC check.c command.c for_people.c for_scripts.c next_command.c words.c)
target_link_libraries(explain PUBLIC cli diagnosis PRIVATE m)
