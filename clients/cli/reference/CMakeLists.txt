file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(write_reference ${sources})
# Without the dashboard, so that a change to that does not write the manual again.
target_link_libraries(write_reference PRIVATE tailrace_commands tailrace_no_dashboard)

set(written "")
macro(add_reference kind name destination)
  add_custom_command(OUTPUT ${name} COMMAND write_reference ${kind} ${name} DEPENDS write_reference)
  list(APPEND written ${name})
  install(FILES ${CMAKE_CURRENT_BINARY_DIR}/${name} DESTINATION ${destination} ${ARGN})
endmacro()

set(TAILRACE_ZSH_DIR share/zsh/site-functions CACHE STRING "Where zsh's completion is installed")
add_reference(manual tailrace.1 share/man/man1)
add_reference(bash tailrace.bash share/bash-completion/completions RENAME tailrace)
add_reference(zsh _tailrace ${TAILRACE_ZSH_DIR})
add_reference(fish tailrace.fish share/fish/vendor_completions.d)
add_custom_target(tailrace_reference ALL DEPENDS ${written})
