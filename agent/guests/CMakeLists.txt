add_library(guests STATIC guests.c identity.c process.c)
target_link_libraries(guests PUBLIC model)
