pkg_check_modules(CUNIT REQUIRED IMPORTED_TARGET cunit)
add_library(unit_main STATIC unit.c)
target_link_libraries(unit_main PUBLIC PkgConfig::CUNIT tailrace_base)

# The tests in pool/ have both ends of the pool in one process, where ThreadSanitizer sees them.
add_library(tailrace_pool STATIC $<TARGET_OBJECTS:tailrace_sdk_objects>)
target_link_libraries(tailrace_pool PUBLIC tailrace_collector)

# Each FOLDER/test_NAME.c is a program, linked with the library that the folder is named after.
file(GLOB tests CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} */test_*.c)
foreach(test ${tests})
  get_filename_component(folder ${test} DIRECTORY)
  get_filename_component(name ${test} NAME_WE)
  add_executable(${folder}_${name} ${test})
  target_link_libraries(${folder}_${name} unit_main tailrace_${folder})
  add_test(NAME ${folder}/${name} COMMAND ${folder}_${name})
endforeach()
