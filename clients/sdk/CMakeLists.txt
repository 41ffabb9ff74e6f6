include(CMakePackageConfigHelpers)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_sdk_objects OBJECT ${sources})
set_target_properties(tailrace_sdk_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                      C_VISIBILITY_PRESET hidden)
# The general TLS model may allocate at a thread's first access, which a signal handler must not.
target_compile_options(tailrace_sdk_objects PRIVATE -ftls-model=initial-exec -fno-plt
                                                    -fno-strict-aliasing)

add_library(tailrace SHARED $<TARGET_OBJECTS:tailrace_sdk_objects>)
set_target_properties(tailrace PROPERTIES VERSION 1.0.0 SOVERSION 1
                                          LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
# nodelete: sites and threads keep pointers into the library after a dlclose.
target_link_options(tailrace PRIVATE "LINKER:-z,nodelete,-z,now,-Bsymbolic-functions"
                    "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
target_link_libraries(tailrace PRIVATE -pthread)

# One object whose inner names are local, so that none can clash with the program's.
set(merged ${CMAKE_CURRENT_BINARY_DIR}/tailrace.o)
add_custom_command(
  OUTPUT ${merged}
  COMMAND ${CMAKE_LINKER} -r -o ${merged} $<TARGET_OBJECTS:tailrace_sdk_objects>
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${merged}
  DEPENDS tailrace_sdk_objects $<TARGET_OBJECTS:tailrace_sdk_objects>
  COMMAND_EXPAND_LISTS)
add_library(tailrace_static STATIC ${merged})
set_target_properties(tailrace_static PROPERTIES OUTPUT_NAME tailrace EXPORT_NAME static
                                                 LINKER_LANGUAGE C)
target_link_libraries(tailrace_static INTERFACE -pthread)

foreach(library tailrace tailrace_static)
  target_include_directories(${library} INTERFACE
    $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include> $<INSTALL_INTERFACE:include>)
endforeach()
add_library(tailrace::tailrace ALIAS tailrace)
add_library(tailrace::static ALIAS tailrace_static)

configure_file(tailrace.pc.in tailrace.pc @ONLY)
write_basic_package_version_file(tailrace-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS tailrace tailrace_static EXPORT tailrace DESTINATION lib)
install(EXPORT tailrace NAMESPACE tailrace:: FILE tailrace-config.cmake
        DESTINATION lib/cmake/tailrace)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tailrace-config-version.cmake
        DESTINATION lib/cmake/tailrace)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/tailrace.pc DESTINATION lib/pkgconfig)
install(FILES include/tailrace.h DESTINATION include)
