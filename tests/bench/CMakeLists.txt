add_executable(bench_tailrace record.c record_tailrace.c)
target_link_libraries(bench_tailrace tailrace::tailrace Threads::Threads)

pkg_check_modules(LTTNG REQUIRED IMPORTED_TARGET lttng-ust)
add_executable(bench_lttng record.c record_lttng.c)
target_link_libraries(bench_lttng PkgConfig::LTTNG Threads::Threads)

add_executable(bench_fleet fleet.c)
target_link_libraries(bench_fleet tailrace_proto m)

add_executable(bench_samples samples.c)
target_link_libraries(bench_samples tailrace_proto m)

add_executable(bench_subscriber subscriber.c)
target_link_libraries(bench_subscriber tailrace_proto)
