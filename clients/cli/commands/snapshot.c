/* `tailrace snapshot`, `snapshot list` and `snapshot show`. */
#include "clients/cli/commands/snapshot_view.h"
#include "clients/cli/output/output.h"
#include "clients/cli/output/progress.h"
#include "common/base/clock.h"

#define ROUTE "/api/v1/snapshots"

static const enum flag settings[] = {FLAG_WHERE, FLAG_BEFORE, FLAG_END};

struct inquiry {
    const struct options *options;
    struct api *api;
    GString *body;
    struct json_tree *tree;
    const struct json_node *snapshot; /* As last heard of; it lives in the tree. */
};

static bool is_id(const char *id)
{
    return *id != '\0' && id[strspn(id, "0123456789abcdef")] == '\0';
}

static bool has_state(const struct json_node *object, const char *state)
{
    return strcmp(reply_text(object, "state"), state) == 0;
}

static bool read_answer(struct inquiry *inquiry, struct error *err)
{
    struct text body = {inquiry->body->str, inquiry->body->len};
    inquiry->snapshot = json_tree_read(inquiry->tree, body, err);
    return is_id(reply_text(inquiry->snapshot, "id")) ||
           error_set(err, ERROR_IO, "%s sent no snapshot; does --url name a Tailrace server?",
                     api_url(inquiry->api));
}

static bool ask_for_one(struct inquiry *inquiry, struct error *err)
{
    g_autoptr(GString) request = g_string_new(NULL);
    struct json *json = json_new(request);
    json_open_object(json, NULL);
    definition_write_flags(json, inquiry->options, settings);
    json_close_object(json);
    json_free(json);
    return api_send(inquiry->api, "POST", ROUTE, request->str, inquiry->body, err) &&
           read_answer(inquiry, err);
}

static void show_progress(struct progress *progress, const struct json_node *snapshot)
{
    const struct json_node *hosts = json_node_member(snapshot, "hosts");
    uint64_t total = 0;
    uint64_t done = 0;
    for (const struct json_node *host = NULL;
         hosts != NULL && (host = json_node_next(hosts, host)) != NULL;) {
        total++;
        done += !has_state(host, "pending");
    }
    progress_show(progress, clock_steady_ns(), done, total, "waiting for the hosts");
}

/* A snapshot outlasts a restart of the server, so a failure that may pass changes nothing. */
static bool ask_again(struct inquiry *inquiry, int64_t deadline_ns, struct error *err)
{
    g_autofree char *target = g_strconcat(ROUTE "/", reply_text(inquiry->snapshot, "id"), NULL);
    api_start(inquiry->api, target, g_string_truncate(inquiry->body, 0));
    enum api_state state = API_RUNNING;
    while (state == API_RUNNING && clock_steady_ns() < deadline_ns) {
        state = api_step(inquiry->api, PROGRESS_EVERY_MS, err);
    }
    if (state == API_FINISHED) {
        return read_answer(inquiry, err);
    }
    return state == API_RUNNING || err->code == ERROR_BUSY;
}

/* It may still be pending afterwards, at the end of --timeout. */
static bool await_hosts(struct inquiry *inquiry, struct error *err)
{
    int64_t start_ns = clock_steady_ns();
    int64_t timeout_ns = options_number(inquiry->options, FLAG_TIMEOUT);
    int64_t deadline_ns =
        timeout_ns == 0 ? INT64_MAX : start_ns + MIN(timeout_ns, INT64_MAX - start_ns);
    struct progress progress = progress_start(start_ns);
    bool is_fine = true;
    while (is_fine && has_state(inquiry->snapshot, "pending") && clock_steady_ns() < deadline_ns) {
        show_progress(&progress, inquiry->snapshot);
        g_usleep(PROGRESS_EVERY_MS * (NS_PER_MS / NS_PER_US));
        is_fine = ask_again(inquiry, deadline_ns, err);
    }
    progress_clear(&progress);
    return is_fine;
}

static int print(const struct inquiry *inquiry)
{
    g_autoptr(GString) out = g_string_new(NULL);
    if (options_number(inquiry->options, FLAG_JSON)) {
        json_node_append(inquiry->snapshot, out);
        g_string_append_c(out, '\n');
    } else {
        snapshot_view_append(out, inquiry->snapshot, inquiry->api);
    }
    return cli_print(out);
}

static int take(struct inquiry *inquiry)
{
    if (!definition_check_where(inquiry->options)) {
        return CLI_WRONG_USAGE;
    }
    struct error err;
    if (!ask_for_one(inquiry, &err) || !await_hosts(inquiry, &err)) {
        return cli_fail(inquiry->options, &err);
    }
    int status = print(inquiry);
    if (has_state(inquiry->snapshot, "pending")) {
        output_note(
            "the snapshot is still pending after %s; to follow it: tailrace snapshot show %s",
            options_text(inquiry->options, FLAG_TIMEOUT), reply_text(inquiry->snapshot, "id"));
        return CLI_FAILED;
    }
    if (has_state(inquiry->snapshot, "partial")) {
        output_note("warning: the snapshot lacks the parts of some hosts");
    }
    return status;
}

static int show(struct inquiry *inquiry, const char *typed)
{
    g_autofree char *id = g_strstrip(g_ascii_strdown(typed, -1));
    g_autofree char *target = g_strconcat(ROUTE "/", id, NULL);
    struct error err;
    if (!is_id(id)) {
        error_set(&err, ERROR_INVALID, "'%.100s' is not a snapshot's id, which is hex digits",
                  typed);
    } else if (api_fetch(inquiry->api, target, inquiry->body, &err) && read_answer(inquiry, &err)) {
        return print(inquiry);
    }
    return cli_fail(inquiry->options, &err);
}

static bool check_usage(const struct options *options, char **words, struct error *err)
{
    unsigned count = g_strv_length(words);
    if (count == 0) {
        return true;
    }
    if (!(strcmp(words[0], "list") == 0 && count == 1) &&
        !(strcmp(words[0], "show") == 0 && count == 2)) {
        return error_set(
            err, ERROR_INVALID,
            "write 'snapshot [--where FILTER]', 'snapshot list' or 'snapshot show ID'");
    }
    static const enum flag only_for_taking[] = {FLAG_WHERE, FLAG_BEFORE, FLAG_TIMEOUT, FLAG_END};
    const char *given = cli_find_given(options, only_for_taking);
    return given == NULL ||
           error_set(err, ERROR_INVALID, "--%s is only for taking a snapshot", given);
}

static int run_snapshot(const struct options *options)
{
    char **words = options_arguments(options);
    struct error err;
    struct api *api = check_usage(options, words, &err) ? api_new(options, &err) : NULL;
    if (api == NULL) {
        return cli_fail(options, &err);
    }
    g_autoptr(GString) body = g_string_new(NULL);
    struct inquiry inquiry = {
        .options = options, .api = api, .body = body, .tree = json_tree_new(UINT32_MAX)};
    int status = CLI_DONE;
    if (words[0] == NULL) {
        status = take(&inquiry);
    } else if (strcmp(words[0], "show") == 0) {
        status = show(&inquiry, words[1]);
    } else {
        status = definition_list(&snapshot_view_list, options, api);
    }
    json_tree_free(inquiry.tree);
    api_free(api);
    return status;
}

const struct option_command snapshot_command = {
    .name = "snapshot",
    .summary = "Store the last seconds of the hosts' flight rings",
    .arguments = "[list | show ID]",
    .arguments_max = SIZE_MAX,
    .details = "It waits for the hosts, and prints the part of each. The exit status is 0 also if\n"
               "some did not answer, and 1 if the snapshot is still pending after --timeout.\n"
               "Taking one needs the role admin.\n",
    .examples = "tailrace snapshot --where service=shop --before 1m\n"
                "tailrace snapshot --json | jq .missing\n"
                "tailrace snapshot list\n",
    .options = (const int[]){FLAG_WHERE, FLAG_BEFORE, FLAG_TIMEOUT, FLAG_JSON, CLIENT_FLAGS,
                             FLAG_CONFIG, FLAG_END},
    .run = run_snapshot,
};
