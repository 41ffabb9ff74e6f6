file(GLOB sources CONFIGURE_DEPENDS scenario*.c)
add_library(scenario_objects OBJECT ${sources})
target_include_directories(scenario_objects PRIVATE ${PROJECT_SOURCE_DIR}/clients/sdk/include)
add_executable(scenario)
target_link_libraries(scenario scenario_objects tailrace::tailrace Threads::Threads)
add_executable(scenario_static)
target_link_libraries(scenario_static scenario_objects tailrace::static)

# The profilers' subjects. A sanitizer would take malloc and the signals before the agent could, so
# they have none, and an SDK of their own.
enable_language(CXX)
add_compile_options(-fno-sanitize=all -O2 -g -fomit-frame-pointer)
add_link_options(-fno-sanitize=all)
file(GLOB sdk_sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/clients/sdk/*.c)
add_library(subject_sdk_objects OBJECT ${sdk_sources})
# Or clang-tidy would read the SDK twice.
set_target_properties(subject_sdk_objects PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
set_target_properties(subject_sdk_objects PROPERTIES POSITION_INDEPENDENT_CODE ON
                                                     C_VISIBILITY_PRESET hidden)
target_compile_options(subject_sdk_objects PRIVATE -ftls-model=initial-exec -fno-strict-aliasing)
add_library(subject_sdk SHARED $<TARGET_OBJECTS:subject_sdk_objects>)
add_library(subject_plugin SHARED subject_plugin.cc)

file(GLOB sources CONFIGURE_DEPENDS subject_cases_*.c)
add_library(subject_objects OBJECT scenario.c ${sources})
target_include_directories(subject_objects PUBLIC ${PROJECT_SOURCE_DIR}/clients/sdk/include)
target_compile_definitions(subject_objects PRIVATE PLUGIN="$<TARGET_FILE:subject_plugin>")

# With the SDK linked statically, and C++ only through dlopen.
add_executable(subject)
target_link_libraries(subject subject_objects subject_sdk_objects)
# At a fixed address, with its own malloc.
add_executable(subject_own_malloc subject_own_malloc.c)
target_link_libraries(subject_own_malloc subject_objects subject_sdk_objects -no-pie)
# With the SDK, the agent and C++ as its libraries.
add_executable(subject_linked)
target_link_libraries(subject_linked subject_objects subject_sdk
                      -Wl,--no-as-needed tailrace_agent subject_plugin)
add_dependencies(subject subject_plugin tailrace_agent)
