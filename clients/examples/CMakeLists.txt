add_executable(indexer indexer.c)
target_link_libraries(indexer tailrace::tailrace Threads::Threads)
