# unit_test(NAME LIBRARY...) builds test_NAME.c. Tests run in tests/data.
function(unit_test name)
    add_executable(test_${name} test_${name}.c)
    target_link_libraries(test_${name} PRIVATE PkgConfig::cmocka ${ARGN})
    add_test(NAME ${name} COMMAND test_${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/tests/data)
endfunction()

unit_test(base model)
unit_test(options model)
unit_test(model model PkgConfig::libzstd)
unit_test(stream stream)
unit_test(store store PkgConfig::sqlite3)

add_library(uplink_rig STATIC memory_disk.c uplink_rig.c)
target_link_libraries(uplink_rig PUBLIC uplink PkgConfig::cmocka)
unit_test(address net)
unit_test(sender uplink_rig)
unit_test(spool uplink_rig)
