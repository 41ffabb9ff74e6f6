file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_http STATIC ${sources})
target_link_libraries(tailrace_http PUBLIC tailrace_base PkgConfig::OPENSSL PRIVATE PkgConfig::LWS)
