# Finds Node and npm, and fetches the packages. That happens while configuring, since whether the
# dashboard is built depends on it.

set(staged ${CMAKE_CURRENT_BINARY_DIR}/staged)

function(read_node_version out)
  execute_process(COMMAND ${TAILRACE_NODE} --version OUTPUT_VARIABLE said ERROR_QUIET)
  string(REGEX MATCH "[0-9.]+" version "${said}")
  set(${out} "${version}" PARENT_SCOPE)
endfunction()

# Each of these functions sets the variable that `out` names to what is in the way, or to nothing.

function(find_tools out)
  set(${out} "" PARENT_SCOPE)
  find_program(TAILRACE_NODE NAMES node nodejs DOC "Node, which bundles the dashboard")
  find_program(TAILRACE_NPM npm DOC "npm, which fetches the dashboard's packages")
  set(advice "install npm and Node 18 or later, and run CMake again")
  if(NOT EXISTS "${TAILRACE_NPM}")
    set(${out} "npm was not found; ${advice}" PARENT_SCOPE)
    return()
  endif()
  read_node_version(version)
  if(NOT version)
    set(${out} "Node was not found; ${advice}" PARENT_SCOPE)
  elseif(version VERSION_LESS 18)
    set(${out} "${TAILRACE_NODE} is version ${version}; ${advice}" PARENT_SCOPE)
  endif()
endfunction()

function(fetch_packages wish out)
  set(${out} "" PARENT_SCOPE)
  # Left to itself, npm keeps trying for minutes where there is no network.
  if(wish STREQUAL "ON")
    set(patience --fetch-retries=2 --fetch-retry-mintimeout=1000 --fetch-retry-maxtimeout=3000
                 --fetch-timeout=60000)
  else()
    set(patience --fetch-retries=0 --fetch-timeout=15000)
  endif()
  message(STATUS "Fetching the dashboard's packages with npm")
  # npm runs whichever `node` is on the PATH.
  get_filename_component(node_directory ${TAILRACE_NODE} DIRECTORY)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env "PATH=${node_directory}:$ENV{PATH}"
                          ${TAILRACE_NPM} ci --omit=dev --include=optional ${patience}
                  WORKING_DIRECTORY ${staged}
                  RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE said)
  if(status EQUAL 0)
    # esbuild's program is an optional package, which npm goes without if it cannot be had.
    execute_process(COMMAND ${TAILRACE_NODE} node_modules/esbuild/bin/esbuild --version
                    WORKING_DIRECTORY ${staged}
                    RESULT_VARIABLE status OUTPUT_QUIET ERROR_VARIABLE said)
  endif()
  if(NOT status EQUAL 0)
    string(REPLACE "\n" "\n  " said "\n${said}")
    set(${out} "npm could not fetch its packages; check the network and npm's registry.${said}"
        PARENT_SCOPE)
  endif()
endfunction()

# packages.txt says what node_modules was made from, so that only a change needs the network.
function(prepare_packages wish out)
  set(digests "")
  foreach(name package.json package-lock.json .npmrc)
    configure_file(${name} ${staged}/${name} COPYONLY)
    file(SHA256 ${CMAKE_CURRENT_SOURCE_DIR}/${name} digest)
    string(APPEND digests "${digest}  ${name}\n")
  endforeach()
  set(note ${CMAKE_CURRENT_BINARY_DIR}/packages.txt)
  set(fetched "")
  if(EXISTS ${note} AND EXISTS ${staged}/node_modules)
    file(READ ${note} fetched)
  endif()

  find_tools(obstacle)
  if(NOT obstacle AND NOT fetched STREQUAL digests)
    file(REMOVE ${note})
    fetch_packages(${wish} obstacle)
    if(NOT obstacle)
      file(WRITE ${note} "${digests}")
    endif()
  endif()
  set(${out} "${obstacle}" PARENT_SCOPE)
endfunction()
