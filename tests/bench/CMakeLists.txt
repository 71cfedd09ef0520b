add_executable(generator generator.c workload.c)
target_link_libraries(generator PRIVATE net m)
