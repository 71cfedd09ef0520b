add_library(remedies STATIC flags.c machine.c platform.c remedies.c room.c table.c)
target_link_libraries(remedies PUBLIC query)
