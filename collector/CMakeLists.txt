file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_collector STATIC ${sources})
target_link_libraries(tailrace_collector PUBLIC tailrace_proto tailrace_http tailrace_filter tailrace_formats
                      PRIVATE PkgConfig::DW PkgConfig::LWS PkgConfig::OPENSSL PkgConfig::ZLIB iberty)
