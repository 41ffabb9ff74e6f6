include(CheckSymbolExists)

# The SDK alone also builds with an older C library, or another one.
set(CMAKE_REQUIRED_DEFINITIONS -D_GNU_SOURCE)
check_symbol_exists(_dl_find_object dlfcn.h HAVE_DL_FIND_OBJECT)
if(NOT HAVE_DL_FIND_OBJECT)
  message(STATUS "Leaving out libtailrace-agent.so, which needs glibc 2.35 or later")
  return()
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.c)
add_library(tailrace_agent SHARED ${sources} ../sdk/fields.c ../sdk/own_pool.c ../sdk/pen.c
                                  ../sdk/settings.c)
set_target_properties(tailrace_agent PROPERTIES OUTPUT_NAME tailrace-agent EXPORT_NAME agent
                                                C_VISIBILITY_PRESET hidden)
# It runs inside programs that have no sanitizer's run time, and defines what _FORTIFY_SOURCE would.
target_compile_options(tailrace_agent PRIVATE -O2 -fno-sanitize=all -U_FORTIFY_SOURCE -fno-plt
                       -ftls-model=initial-exec -fno-strict-aliasing -fasynchronous-unwind-tables)
target_link_options(tailrace_agent PRIVATE -fno-sanitize=all "LINKER:-z,nodelete,-z,now,-z,defs"
                    "LINKER:-z,initfirst,-z,start-stop-visibility=hidden,--wrap=clock_gettime")
install(TARGETS tailrace_agent EXPORT tailrace DESTINATION lib)
