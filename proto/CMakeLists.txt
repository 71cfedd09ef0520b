find_program(PROTOC_C protoc-c REQUIRED)

set(schemas answer archive cluster interval query registry stream trace)
list(TRANSFORM schemas APPEND .proto OUTPUT_VARIABLE inputs)
list(TRANSFORM schemas APPEND .pb-c.c OUTPUT_VARIABLE sources)
list(TRANSFORM schemas APPEND .pb-c.h OUTPUT_VARIABLE headers)
list(TRANSFORM inputs PREPEND proto/ OUTPUT_VARIABLE paths)

add_custom_command(OUTPUT ${sources} ${headers}
                   COMMAND ${PROTOC_C} --c_out=${PROJECT_BINARY_DIR} ${paths}
                   WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}
                   DEPENDS ${inputs})
add_library(proto STATIC ${sources})
target_link_libraries(proto PUBLIC PkgConfig::libprotobuf-c)
