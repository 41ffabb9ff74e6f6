add_subdirectory(unit)
add_subdirectory(system/programs)
add_subdirectory(bench)
add_subdirectory(fuzz)
