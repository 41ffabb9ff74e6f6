file(GLOB sources CONFIGURE_DEPENDS *.c targets/*.c)

# Other builds only list how these compile, for clang-tidy.
if(NOT TAILRACE_SANITIZE MATCHES fuzzer)
  add_library(fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources} seeds/stored.c)
  target_link_libraries(fuzz_sources tailrace_proto)
  return()
endif()

# Only the parts of the daemons that the targets reach, since the rest would double the build.
set(parts
    collector/clock/*.c collector/drain/*.c collector/proc/*.c collector/profilers/*.c
    collector/recordings/*.c collector/spool/*.c collector/state_file.c collector/symbols/*.c
    collector/control/caller.c
    server/cluster/log/manifest.c server/cluster/log/packet.c server/cluster/log/tail.c
    server/cluster/log/value.c server/cluster/nats/connection_urls.c
    server/cluster/s3/bucket_url.c server/cluster/s3/bucket_xml.c
    server/control/album.c server/control/hearsay.c server/control/plan.c server/control/recording.c
    server/control/setting.c server/control/snapshot.c server/control/trigger.c
    server/control/webhook.c server/control/witness.c server/definitions/json_body.c
    server/ingest/rosters.c server/shared/entry.c server/shared/shared.c
    server/import/intake.c server/store/*.c)
list(TRANSFORM parts PREPEND ${PROJECT_SOURCE_DIR}/)
file(GLOB parts CONFIGURE_DEPENDS ${parts})
add_library(fuzzed STATIC ${parts})
target_precompile_headers(fuzzed PRIVATE <glib.h>)
target_link_libraries(fuzzed PUBLIC tailrace_filter tailrace_formats tailrace_http
                      PkgConfig::CURL PkgConfig::DW PkgConfig::XXHASH
                      PkgConfig::LWS PkgConfig::OPENSSL PkgConfig::ZLIB PkgConfig::ZSTD iberty)

add_executable(fuzz_seeds seeds/stored.c)
target_link_libraries(fuzz_seeds fuzzed unit_main)
target_link_options(fuzz_seeds PRIVATE LINKER:--wrap=ZSTD_CCtx_setParameter)

add_executable(fuzz ${sources})
target_link_libraries(fuzz fuzzed)
target_precompile_headers(fuzz PRIVATE <glib.h>)
target_link_options(fuzz PRIVATE -fsanitize=fuzzer)
foreach(function arena_alloc g_free g_malloc g_malloc0 record_sorter_new symbols_acquire)
  target_link_options(fuzz PRIVATE LINKER:--wrap=${function})
endforeach()
add_dependencies(fuzz fuzz_seeds)
