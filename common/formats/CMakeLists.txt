file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_formats STATIC ${sources})
target_link_libraries(tailrace_formats PUBLIC tailrace_proto PRIVATE PkgConfig::ZLIB)
