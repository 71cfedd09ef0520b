set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
add_subdirectory(unit)
add_subdirectory(bench)
add_subdirectory(fuzz)
