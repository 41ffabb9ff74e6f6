# A script, run in the build directory: copies the files that sources.txt lists to staged/, bundles
# them with the program NODE, and writes files.c.
cmake_minimum_required(VERSION 3.18)
include(${CMAKE_CURRENT_LIST_DIR}/embed.cmake)

set(here ${CMAKE_CURRENT_BINARY_DIR})
# A folder of its own, since the build directory may be the source's.
set(staged ${here}/staged)
file(REMOVE_RECURSE ${staged}/src ${staged}/dist ${here}/files.c)
file(STRINGS ${here}/sources.txt sources ENCODING UTF-8)
foreach(source ${sources})
  configure_file(${CMAKE_CURRENT_LIST_DIR}/${source} ${staged}/${source} COPYONLY)
endforeach()

execute_process(COMMAND ${NODE} build.js dist WORKING_DIRECTORY ${staged} RESULT_VARIABLE status)
if(NOT status EQUAL 0)
  message(FATAL_ERROR "The dashboard could not be bundled")
endif()
file(GLOB files ${staged}/dist/*)
embed_files(${here}/files.c ${files})
