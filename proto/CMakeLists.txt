find_program(PROTOC_C protoc-c REQUIRED)

file(GLOB schemas CONFIGURE_DEPENDS *.proto)
set(generated "")
foreach(schema ${schemas})
  get_filename_component(name ${schema} NAME_WE)
  list(APPEND generated ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c.c
                        ${CMAKE_CURRENT_BINARY_DIR}/${name}.pb-c.h)
endforeach()
add_custom_command(
  OUTPUT ${generated}
  COMMAND ${PROTOC_C} --proto_path=${CMAKE_CURRENT_SOURCE_DIR} --c_out=. ${schemas}
  DEPENDS ${schemas})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_proto STATIC ${sources} ${generated})
target_include_directories(tailrace_proto SYSTEM PUBLIC ${PROJECT_BINARY_DIR})
target_link_libraries(tailrace_proto PUBLIC tailrace_base PkgConfig::PROTOBUF_C m
                      PRIVATE PkgConfig::XXHASH PkgConfig::ZSTD)

install(FILES batch.proto DESTINATION share/tailrace)
