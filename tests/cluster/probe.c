/* Lets tests call the bucket, the cache and the connection to NATS without a server around them.
 * Each line of input is a command and its arguments, with tabs between. Each answer is a line too:
 * the error's code and then its message, or 0 and the results. */
#include "server/cluster/nats/connection.h"
#include "server/cluster/s3/cache.h"

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum {
    ANSWER_MS = 30000,
    READ_BYTES_MAX = 100000,
};

static struct bucket *bucket;
static struct cache *cache;
static natsConnection *connection;
static GString *results;
static GByteArray *content;
static struct error failure;

static uint64_t number(const char *word)
{
    return g_ascii_strtoull(word, NULL, 10);
}

static const char *optional(const char *word)
{
    return word[0] != '\0' ? word : NULL;
}

static bool tell(const char *result)
{
    g_string_append_printf(results, "\t%s", result);
    return true;
}

static bool tell_content(void)
{
    g_autofree char *digest =
        g_compute_checksum_for_data(G_CHECKSUM_MD5, content->data, content->len);
    return tell(digest);
}

/* The bucket. */

/* URL */
static bool open_bucket(char **words)
{
    bucket_free(bucket);
    bucket = bucket_new(words[0], &failure);
    return bucket != NULL && tell(bucket_location(bucket));
}

static bool check(char **words G_GNUC_UNUSED)
{
    return bucket_check(bucket, &failure);
}

/* KEY TEXT */
static bool put(char **words)
{
    return bucket_put(bucket, words[0], words[1], strlen(words[1]), &failure);
}

/* KEY PATH BYTES */
static bool put_file(char **words)
{
    int fd = open(words[1], O_RDONLY | O_CLOEXEC);
    bool is_done = bucket_put_file(bucket, words[0], fd, number(words[2]), &failure);
    (void)close(fd);
    return is_done;
}

/* KEY OFFSET BYTES */
static bool get(char **words)
{
    return bucket_get(bucket, words[0], number(words[1]), number(words[2]), content, &failure) &&
           tell_content();
}

/* KEY BYTES_MAX */
static bool get_all(char **words)
{
    return bucket_get_all(bucket, words[0], number(words[1]), content, &failure) && tell_content();
}

/* KEY */
static bool delete_object(char **words)
{
    return bucket_delete(bucket, words[0], &failure);
}

/* START */
static bool list(char **words)
{
    g_autoptr(GPtrArray) keys = bucket_list(bucket, words[0], &failure);
    for (guint i = 0; keys != NULL && i < keys->len; i++) {
        tell(keys->pdata[i]);
    }
    return keys != NULL;
}

static void *cancel_on_signal(void *signals)
{
    int signal_number = 0;
    (void)sigwait(signals, &signal_number);
    bucket_cancel(bucket);
    return NULL;
}

/* As get_all(), which SIGUSR1 must cancel. */
static bool get_until_signal(char **words)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGUSR1);
    (void)pthread_sigmask(SIG_BLOCK, &signals, NULL);
    GThread *canceller = g_thread_new("cancel", cancel_on_signal, &signals);
    bool is_done = get_all(words);
    g_thread_join(canceller);
    return is_done;
}

static bool metrics(char **words G_GNUC_UNUSED)
{
    g_autoptr(GString) page = g_string_new(NULL);
    bucket_write_metrics(bucket, page);
    if (cache != NULL) {
        cache_write_metrics(cache, page);
    }
    return tell(g_strdelimit(page->str, "\n", '\t'));
}

/* The cache. */

/* PATH LIMIT */
static bool open_cache(char **words)
{
    cache_free(cache);
    cache = cache_open(words[0], number(words[1]), bucket, &failure);
    return cache != NULL;
}

/* KEY OBJECT_BYTES OFFSET BYTES */
static bool read_cached(char **words)
{
    return cache_read(cache, words[0], number(words[1]), number(words[2]), number(words[3]),
                      content, &failure) &&
           tell_content();
}

struct reader {
    const char *key;
    GMappedFile *original;
    uint64_t reads;
    guint32 seed;
    GThread *thread;
    struct error failure;
};

static void *read_at_random(void *context)
{
    struct reader *reader = context;
    const char *original = g_mapped_file_get_contents(reader->original);
    gint32 size = (gint32)g_mapped_file_get_length(reader->original);
    g_autoptr(GRand) chance = g_rand_new_with_seed(reader->seed);
    g_autoptr(GByteArray) part = g_byte_array_new();
    for (uint64_t i = 0; i < reader->reads && reader->failure.code == ERROR_NONE; i++) {
        gint32 offset = g_rand_int_range(chance, 0, size);
        gint32 bytes = g_rand_int_range(chance, 1, MIN(size - offset, READ_BYTES_MAX) + 1);
        if (cache_read(cache, reader->key, (uint64_t)size, (uint64_t)offset, (size_t)bytes, part,
                       &reader->failure) &&
            (part->len != (guint)bytes || memcmp(part->data, original + offset, part->len) != 0)) {
            error_set(&reader->failure, ERROR_IO, "wrong bytes at %d", offset);
        }
    }
    return NULL;
}

/* KEY PATH THREADS READS SEED, where the file has the same content as the object. */
static bool read_in_threads(char **words)
{
    g_autoptr(GMappedFile) original = g_mapped_file_new(words[1], false, NULL);
    size_t count = number(words[2]);
    g_autofree struct reader *readers = g_new(struct reader, count);
    for (size_t i = 0; i < count; i++) {
        readers[i] = (struct reader){.key = words[0],
                                     .original = original,
                                     .reads = number(words[3]),
                                     .seed = (guint32)(number(words[4]) + i)};
        readers[i].thread = g_thread_new("read", read_at_random, &readers[i]);
    }
    bool is_fine = true;
    for (size_t i = 0; i < count; i++) {
        g_thread_join(readers[i].thread);
        if (readers[i].failure.code != ERROR_NONE) {
            failure = readers[i].failure;
            is_fine = false;
        }
    }
    return is_fine;
}

/* NATS. */

static bool is_ok(natsStatus status)
{
    return status == NATS_OK || error_set(&failure, ERROR_BUSY, "%s", natsStatus_GetText(status));
}

/* URLS CREDS CA CERTIFICATE KEY */
static bool connect_nats(char **words)
{
    struct nats_options options = {.urls = words[0],
                                   .creds_path = optional(words[1]),
                                   .ca_path = optional(words[2]),
                                   .certificate_path = optional(words[3]),
                                   .key_path = optional(words[4])};
    connection_close(connection);
    connection = connection_open(&options, &failure);
    return connection != NULL;
}

/* The one that it is connected to, or nothing. */
static bool node(char **words G_GNUC_UNUSED)
{
    char url[300] = "";
    (void)natsConnection_GetConnectedUrl(connection, url, sizeof url);
    return tell(url);
}

static bool send_messages(const char *subject, uint64_t count, size_t bytes)
{
    g_autofree char *data = g_strnfill(bytes, 'x');
    for (uint64_t i = 0; i < count; i++) {
        if (!is_ok(natsConnection_Publish(connection, subject, data, (int)bytes))) {
            return false;
        }
    }
    return true;
}

/* COUNT BYTES */
static bool publish(char **words)
{
    return send_messages("probe", number(words[0]), number(words[1]));
}

static bool receive_messages(natsSubscription *subscription, uint64_t count)
{
    bool is_fine = true;
    for (uint64_t i = 0; is_fine && i < count; i++) {
        natsMsg *message = NULL;
        is_fine = is_ok(natsSubscription_NextMsg(&message, subscription, ANSWER_MS));
        natsMsg_Destroy(message);
    }
    return is_fine;
}

/* ROUNDS COUNT BYTES, which it sends to itself. */
static bool echo(char **words)
{
    natsSubscription *subscription = NULL;
    bool is_fine = is_ok(natsConnection_SubscribeSync(&subscription, connection, "probe.echo"));
    for (uint64_t round = 0; is_fine && round < number(words[0]); round++) {
        is_fine = send_messages("probe.echo", number(words[1]), number(words[2])) &&
                  receive_messages(subscription, number(words[1]));
    }
    natsSubscription_Destroy(subscription);
    return is_fine;
}

static const struct command {
    const char *name;
    guint arguments;
    bool (*run)(char **words);
} commands[] = {
    {"bucket", 1, open_bucket},
    {"check", 0, check},
    {"put", 2, put},
    {"put_file", 3, put_file},
    {"get", 3, get},
    {"get_all", 2, get_all},
    {"get_until_signal", 2, get_until_signal},
    {"delete", 1, delete_object},
    {"list", 1, list},
    {"metrics", 0, metrics},
    {"cache", 2, open_cache},
    {"read", 4, read_cached},
    {"read_in_threads", 5, read_in_threads},
    {"connect", 5, connect_nats},
    {"node", 0, node},
    {"publish", 2, publish},
    {"echo", 3, echo},
};

static bool run(const char *line)
{
    g_auto(GStrv) words = g_strsplit(line, "\t", -1);
    for (size_t i = 0; i < G_N_ELEMENTS(commands); i++) {
        if (g_strv_length(words) == commands[i].arguments + 1 &&
            strcmp(words[0], commands[i].name) == 0) {
            return commands[i].run(words + 1);
        }
    }
    g_error("no such command: %s", line);
}

int main(void)
{
    (void)signal(SIGPIPE, SIG_IGN);
    results = g_string_new(NULL);
    content = g_byte_array_new();
    char *line = NULL;
    size_t room = 0;
    while (getline(&line, &room, stdin) > 0) {
        line[strcspn(line, "\n")] = '\0';
        g_string_truncate(results, 0);
        if (run(line)) {
            printf("0%s\n", results->str);
        } else {
            printf("%d\t%s\n", failure.code, failure.message);
        }
        (void)fflush(stdout);
    }
    free(line);
    connection_close(connection);
    cache_free(cache);
    bucket_free(bucket);
    return 0;
}
