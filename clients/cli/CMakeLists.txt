file(GLOB sources CONFIGURE_DEPENDS *.c client/*.c commands/*.c commands/run/*.c output/*.c)
list(REMOVE_ITEM sources ${CMAKE_CURRENT_SOURCE_DIR}/main.c)
add_library(tailrace_commands STATIC ${sources})
target_link_libraries(tailrace_commands PUBLIC tailrace_collector tailrace_server tailrace_filter
                      tailrace_formats PkgConfig::CURL PkgConfig::DW PkgConfig::NANOMSG)

add_executable(tailrace_cli main.c)
set_target_properties(tailrace_cli PROPERTIES OUTPUT_NAME tailrace)
target_link_libraries(tailrace_cli PRIVATE tailrace_commands tailrace_dashboard)
# The tests start it thousands of times, and these take a third off each start under ASan.
if(TAILRACE_SANITIZE STREQUAL "address,undefined" AND CMAKE_C_COMPILER_ID STREQUAL GNU)
  target_link_options(tailrace_cli PRIVATE -no-pie -static-libasan -static-libubsan)
endif()
install(TARGETS tailrace_cli DESTINATION bin)

# The build has to run the program that writes these.
if(NOT CMAKE_CROSSCOMPILING OR CMAKE_CROSSCOMPILING_EMULATOR)
  add_subdirectory(reference)
endif()
