# unit_test(NAME LIBRARY...) builds test_NAME.c. Tests run in tests/data.
function(unit_test name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${ARGN})
    add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/data)
endfunction()

