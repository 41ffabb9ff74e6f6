file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_server STATIC ${sources})
target_link_libraries(tailrace_server PUBLIC tailrace_proto tailrace_filter tailrace_formats
                      PRIVATE PkgConfig::LWS PkgConfig::XXHASH)
