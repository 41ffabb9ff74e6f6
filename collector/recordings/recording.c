#include "collector/recordings/recording.h"

#include "common/base/log.h"
#include "common/base/units.h"
#include "common/formats/nettrace/providers.h"
#include "proto/categories.h"
#include "proto/message.h"

void recording_free(struct recording *recording)
{
    if (recording != NULL) {
        tailrace__recording__free_unpacked(recording->message, NULL);
        where_free(recording->where);
        g_free(recording->providers);
        g_free(recording);
    }
}

/* An older server took any text for one, and the rest of such a recording still runs. */
static void read_providers(struct recording *recording, const Tailrace__Recording *message)
{
    g_autoptr(GString) list = g_string_new(NULL);
    for (size_t i = 0; i < message->n_providers; i++) {
        g_string_append_printf(list, "%s,", message->providers[i]);
    }
    g_autoptr(GPtrArray) providers = providers_new();
    struct error err;
    if (!providers_parse(list->str, providers, &err)) {
        log_warn("a recording lacks some of its providers: %s", err.message);
    }
    recording->providers = providers_format(providers);
    providers_add_categories(providers, &recording->categories);
}

static struct recording *read_message(const Tailrace__Recording *message,
                                      const char *categories_name, struct error *err)
{
    struct recording *recording = g_new(struct recording, 1);
    *recording = (struct recording){
        .message = message_copy(&message->base),
        .where = where_parse(message->where, err),
        .interval_ns = CLAMP(message->sample_every_ns, POOL_INTERVAL_MIN_NS, POOL_INTERVAL_MAX_NS),
        .destination = message->flight ? TO_FLIGHT : TO_STREAM,
    };
    for (size_t i = 0; i < message->n_profilers; i++) {
        uint32_t known;
        if (pool_profilers_parse(message->profilers[i], &known) != NULL) {
            log_warn(
                "a recording runs without the profiler '%.100s', which needs a newer collector",
                message->profilers[i]);
        }
        recording->profilers |= known;
    }
    const char *categories = message->categories != NULL ? message->categories : "none";
    if (recording->where == NULL ||
        !categories_parse(categories, categories_name, &recording->categories, err)) {
        recording_free(recording);
        return NULL;
    }
    read_providers(recording, message);
    return recording;
}

struct recording *recording_of_message(const Tailrace__Recording *message, struct error *err)
{
    return read_message(message, "categories", err);
}

static bool read_mode(const char *text, Tailrace__Recording *message, struct error *err)
{
    g_autofree char *mode = g_strstrip(g_strdup(text));
    MESSAGE_SET(message, flight, g_ascii_strcasecmp(mode, "flight") == 0);
    return message->flight || g_ascii_strcasecmp(mode, "stream") == 0 ||
           error_set(err, ERROR_INVALID, "--mode is '%.100s'; it must be stream or flight", text);
}

static bool read_profile(const struct standing *standing, Tailrace__Recording *message,
                         struct error *err)
{
    uint32_t profilers;
    const char *unknown = pool_profilers_parse(standing->profile, &profilers);
    if (unknown != NULL) {
        return error_set(err, ERROR_INVALID,
                         "--profile has '%.*s'; it takes " POOL_PROFILER_NAMES ", all or none",
                         (int)MIN(strcspn(unknown, ", \t\r\n"), 100), unknown);
    }
    for (int profiler = 0; profiler < POOL_PROFILERS; profiler++) {
        if ((profilers & 1U << profiler) != 0) {
            message->profilers[message->n_profilers++] = (char *)pool_profiler_name(profiler);
        }
    }
    int64_t interval_ns = standing->sample_every_ns;
    MESSAGE_SET(message, sample_every_ns, interval_ns);
    return profilers == 0 ||
           (interval_ns >= POOL_INTERVAL_MIN_NS && interval_ns <= POOL_INTERVAL_MAX_NS) ||
           error_set(err, ERROR_INVALID, "--sample-every is %s; it must be from 100us to 1s",
                     units_format_duration(interval_ns).text);
}

struct recording *recording_of_flags(const struct standing *standing, struct error *err)
{
    char *profilers[POOL_PROFILERS];
    Tailrace__Recording message = TAILRACE__RECORDING__INIT;
    message.categories = (char *)standing->categories;
    message.profilers = profilers;
    char *providers = (char *)standing->providers;
    message.providers = &providers;
    message.n_providers = providers != NULL;
    return read_mode(standing->mode, &message, err) && providers_check_flag(providers, err) &&
                   read_profile(standing, &message, err)
               ? read_message(&message, "--categories", err)
               : NULL;
}

bool recording_is_like(const struct recording *a, const struct recording *b)
{
    return g_strcmp0(a->message->where, b->message->where) == 0 && a->profilers == b->profilers &&
           a->destination == b->destination &&
           memcmp(&a->categories, &b->categories, sizeof a->categories) == 0;
}
