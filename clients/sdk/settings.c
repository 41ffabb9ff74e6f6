#include "clients/sdk/settings.h"

#include "proto/run_dir.h"

#include <errno.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

enum {
    DEFAULT_POOL_BYTES = 16 << 20,
    OPTIONS_BYTES_MAX = 4096,
};

static struct settings settings;
static bool is_loaded;

/* Cuts `text` to fit, and says whether it did fit. */
static bool copy_string(char *out, size_t room, const char *text)
{
    size_t size = strnlen(text, room - 1);
    memcpy(out, text, size);
    out[size] = '\0';
    return text[size] == '\0';
}

void settings_warn(const char *warning)
{
    copy_string(settings.identity.warning, sizeof settings.identity.warning, warning);
}

static void set_run_dir(const char *path)
{
    size_t at = 0;
    if (path[0] != '/' && getcwd(settings.run_dir, sizeof settings.run_dir - 1) != NULL) {
        at = strlen(settings.run_dir);
        settings.run_dir[at++] = '/';
    }
    if (!copy_string(settings.run_dir + at, sizeof settings.run_dir - at, path)) {
        settings.run_dir[0] = '\0';
    }
}

static bool is_pool_size(uint64_t bytes)
{
    return bytes >= POOL_BLOCK_BYTES && bytes <= (uint64_t)POOL_BLOCKS_MAX * POOL_BLOCK_BYTES;
}

/* Not strtod, whose decimal point follows the program's locale. */
uint64_t settings_parse_quantity(const char *text, const struct settings_unit *units)
{
    double digits = 0;
    double divisor = 0; /* 0 until the point. */
    for (text += strspn(text, " ");; text++) {
        if (*text >= '0' && *text <= '9') {
            digits = digits * 10 + (*text - '0');
            divisor *= 10;
        } else if (*text == '.' && divisor == 0) {
            divisor = 1;
        } else {
            break;
        }
    }
    text += strspn(text, " ");
    size_t unit_size = strcspn(text, " \r\n");
    if (text[unit_size + strspn(text + unit_size, " \r\n")] != '\0') {
        return 0;
    }
    for (size_t i = 0; units[i].name != NULL; i++) {
        if (unit_size == strlen(units[i].name) &&
            strncasecmp(text, units[i].name, unit_size) == 0) {
            double amount = digits * (double)units[i].factor / (divisor == 0 ? 1 : divisor);
            return amount < 0x1p62 ? (uint64_t)amount : 0;
        }
    }
    return 0;
}

static uint64_t parse_size(const char *text)
{
    static const struct settings_unit units[] = {
        {"B", 1},         {"kB", 1000},     {"MB", 1000000},  {"GB", 1000000000},
        {"KiB", 1 << 10}, {"MiB", 1 << 20}, {"GiB", 1 << 30}, {"Ki", 1 << 10},
        {"Mi", 1 << 20},  {"Gi", 1 << 30},  {NULL, 0},
    };
    return settings_parse_quantity(text, units);
}

/* A set-uid program must not let its caller choose where it creates files. */
const char *settings_variable(const char *name, const char *fallback)
{
    const char *value = secure_getenv(name);
    return value == NULL || value[0] == '\0' ? fallback : value;
}

static void load_environment(void)
{
    struct pool_identity *identity = &settings.identity;
    identity->version = POOL_VERSION;
    set_run_dir(settings_variable("TAILRACE_RUN_DIR", RUN_DIR_DEFAULT));
    if (!copy_string(identity->service, sizeof identity->service,
                     settings_variable("TAILRACE_SERVICE", program_invocation_short_name))) {
        settings_warn("TAILRACE_SERVICE is longer than 255 bytes and was cut");
    }
    if (!copy_string(identity->labels, sizeof identity->labels,
                     settings_variable("TAILRACE_LABELS", ""))) {
        char *last_comma = strrchr(identity->labels, ',');
        *(last_comma == NULL ? identity->labels : last_comma) = '\0';
        settings_warn(
            "TAILRACE_LABELS is longer than 3071 bytes; the labels past that were left out");
    }
    const char *size = settings_variable("TAILRACE_POOL_SIZE", NULL);
    uint64_t bytes = size == NULL ? DEFAULT_POOL_BYTES : parse_size(size);
    if (!is_pool_size(bytes)) {
        settings_warn(
            "TAILRACE_POOL_SIZE is not a size with a unit, from 64KiB to 64GiB; using 16MiB");
        bytes = DEFAULT_POOL_BYTES;
    }
    identity->block_count = bytes / POOL_BLOCK_BYTES;
}

const struct settings *settings_get(void)
{
    if (!is_loaded) {
        load_environment();
        is_loaded = true;
    }
    return &settings;
}

static bool fits(const char *text, size_t room)
{
    return text == NULL || strlen(text) < room;
}

/* An older caller's struct is shorter. A newer one's may be longer if the rest is unset. */
static bool read_options(const tailrace_options *theirs, tailrace_options *ours)
{
    if (theirs->size < sizeof theirs->size || theirs->size > OPTIONS_BYTES_MAX) {
        return false;
    }
    for (size_t at = sizeof *ours; at < theirs->size; at++) {
        if (((const char *)theirs)[at] != 0) {
            return false;
        }
    }
    memcpy(ours, theirs, theirs->size < sizeof *ours ? theirs->size : sizeof *ours);
    return fits(ours->service, sizeof settings.identity.service) &&
           fits(ours->labels, sizeof settings.identity.labels) &&
           fits(ours->run_dir, sizeof settings.run_dir) &&
           (ours->pool_bytes == 0 || is_pool_size(ours->pool_bytes));
}

tailrace_status settings_apply(const tailrace_options *options)
{
    tailrace_options given = {0};
    if (options != NULL && !read_options(options, &given)) {
        return TAILRACE_INVALID;
    }
    settings_get();
    struct pool_identity *identity = &settings.identity;
    if (given.service != NULL) {
        copy_string(identity->service, sizeof identity->service, given.service);
    }
    if (given.labels != NULL) {
        copy_string(identity->labels, sizeof identity->labels, given.labels);
    }
    if (given.run_dir != NULL) {
        set_run_dir(given.run_dir);
    }
    if (given.pool_bytes != 0) {
        identity->block_count = given.pool_bytes / POOL_BLOCK_BYTES;
    }
    return TAILRACE_OK;
}
