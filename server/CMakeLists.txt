# The API's description gets the version, and becomes the bytes of a C array.
configure_file(openapi/openapi.json openapi.json @ONLY)
file(READ ${CMAKE_CURRENT_BINARY_DIR}/openapi.json openapi HEX)
string(REGEX REPLACE "(..)" "0x\\1," openapi "${openapi}")
file(CONFIGURE OUTPUT openapi_json.inc CONTENT "${openapi}\n")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_server STATIC ${sources})
target_include_directories(tailrace_server PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(tailrace_server PUBLIC tailrace_proto tailrace_filter tailrace_formats
                      tailrace_http PkgConfig::NATS
                      PRIVATE PkgConfig::CURL PkgConfig::OPENSSL PkgConfig::XXHASH PkgConfig::ZLIB)
