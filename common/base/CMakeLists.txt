file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_base STATIC ${sources})
target_link_libraries(tailrace_base PUBLIC PkgConfig::GLIB PkgConfig::YAJL Threads::Threads m
                      PRIVATE PkgConfig::INIH PkgConfig::XXHASH)
