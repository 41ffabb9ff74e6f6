add_executable(indexer indexer.c)
target_link_libraries(indexer tailrace::tailrace Threads::Threads)
# Its profiles show lines and inlined functions, also in the image, where all else is stripped.
target_compile_options(indexer PRIVATE -g)
