add_library(stream STATIC frame.c reader.c writer.c)
target_link_libraries(stream PUBLIC model PRIVATE PkgConfig::libdeflate)
