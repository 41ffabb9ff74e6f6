file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_filter STATIC ${sources})
target_link_libraries(tailrace_filter PUBLIC tailrace_proto PRIVATE PkgConfig::PCRE2 PkgConfig::XXHASH)
