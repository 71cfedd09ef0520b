add_subdirectory(base)
add_subdirectory(model)
add_subdirectory(stream)
add_subdirectory(recording)
