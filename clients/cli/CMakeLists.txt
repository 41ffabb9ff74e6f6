file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(tailrace_cli ${sources})
set_target_properties(tailrace_cli PROPERTIES OUTPUT_NAME tailrace)
target_link_libraries(tailrace_cli PRIVATE tailrace_collector tailrace_server tailrace_filter
                      tailrace_formats PkgConfig::CURL PkgConfig::NANOMSG)

install(TARGETS tailrace_cli DESTINATION bin)
