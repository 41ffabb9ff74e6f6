# Two libraries define the table of clients/cli/dashboard_files.h: tailrace_dashboard, and
# tailrace_no_dashboard, which is always empty. All work is done on copies in the build directory.
include(embed.cmake)
include(packages.cmake)

string(TOUPPER "${TAILRACE_DASHBOARD}" wish)
if(NOT wish MATCHES "^(AUTO|ON|OFF)$")
  message(FATAL_ERROR "TAILRACE_DASHBOARD is '${TAILRACE_DASHBOARD}'; it must be AUTO, ON or OFF")
endif()
if(TAILRACE_TESTS AND wish STREQUAL "AUTO")
  set(wish ON)
endif()

if(wish STREQUAL "OFF")
  set(obstacle "TAILRACE_DASHBOARD is OFF")
else()
  prepare_packages(${wish} obstacle)
endif()

embed_files(${CMAKE_CURRENT_BINARY_DIR}/no_files.c)
add_library(tailrace_no_dashboard OBJECT ${CMAKE_CURRENT_BINARY_DIR}/no_files.c)

if(obstacle)
  if(wish STREQUAL "ON")
    message(FATAL_ERROR "The dashboard cannot be built: ${obstacle}\n"
                        "To go without it, give CMake -DTAILRACE_DASHBOARD=OFF.")
  endif()
  message(NOTICE "The dashboard is left out: ${obstacle}")
  add_library(tailrace_dashboard ALIAS tailrace_no_dashboard)
  return()
endif()
read_node_version(node_version)
message(STATUS "The dashboard is included, built with Node ${node_version}")

file(GLOB_RECURSE sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} src/*)
# Editors keep hidden files beside those that are open.
list(FILTER sources EXCLUDE REGEX "/(\\.|node_modules/)")
list(APPEND sources build.js tsconfig.json)
# As a dependency, the list also tells of a file that has gone.
string(JOIN "\n" lines ${sources})
file(CONFIGURE OUTPUT sources.txt CONTENT "@lines@\n" @ONLY)
list(TRANSFORM sources PREPEND ${CMAKE_CURRENT_SOURCE_DIR}/)

add_custom_command(
  OUTPUT files.c
  COMMAND ${CMAKE_COMMAND} -DNODE=${TAILRACE_NODE} -P ${CMAKE_CURRENT_SOURCE_DIR}/bundle.cmake
  DEPENDS ${sources} bundle.cmake embed.cmake ${CMAKE_CURRENT_BINARY_DIR}/sources.txt
          ${CMAKE_CURRENT_BINARY_DIR}/packages.txt
  COMMENT "Bundling the dashboard"
  VERBATIM)
add_library(tailrace_dashboard OBJECT ${CMAKE_CURRENT_BINARY_DIR}/files.c)
