#include "collector/attach/attacher.h"

struct attacher *attacher_new(const char *filter, int64_t interval_ns, const char *run_dir,
                              const struct host *host, struct error *err)
{
    (void)filter;
    (void)interval_ns;
    (void)run_dir;
    (void)host;
    error_set(err, ERROR_INVALID, "--attach is not built yet");
    return NULL;
}

bool attacher_start(struct attacher *attacher, struct error *err)
{
    (void)attacher;
    (void)err;
    return false;
}

void attacher_free(struct attacher *attacher)
{
    (void)attacher;
}
