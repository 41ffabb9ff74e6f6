#include "server/workers/barrier.h"

#include "server/cluster/cluster.h"

static void catch_up(void *context, struct bench *bench)
{
    struct barrier *barrier = context;
    if (store_catch_up(bench->store, &barrier->running)) {
        barrier->running.code = ERROR_NONE;
    }
    barrier->board_running = barrier->running;
    if (barrier->is_with_board && barrier->running.code == ERROR_NONE &&
        board_catch_up(cluster_board(bench->store), &barrier->board_running)) {
        barrier->board_running.code = ERROR_NONE;
    }
}

static void start_round_if_due(struct barrier *barrier)
{
    if (barrier->started_round == barrier->ended_round &&
        barrier->started_round < barrier->wanted_round) {
        barrier->started_round++;
        barrier->is_with_board = barrier->wants_board;
        barrier->wants_board = false;
        workers_submit(barrier->workers, &barrier->job);
    }
}

static void end_round(void *context)
{
    struct barrier *barrier = context;
    if (barrier->http != NULL) {
        barrier->outcome = barrier->running;
        /* A failure is news enough for those that came meanwhile, so none waits for two. */
        if (barrier->outcome.code != ERROR_NONE) {
            barrier->started_round = barrier->wanted_round;
        }
        barrier->ended_round = barrier->started_round;
        if (barrier->is_with_board || barrier->outcome.code != ERROR_NONE) {
            barrier->board_outcome = barrier->board_running;
        }
        http_resume(barrier->http, barrier->ended_round);
        start_round_if_due(barrier);
    }
}

bool barrier_start(struct barrier *barrier, struct store *store, struct http *http,
                   struct mailbox *mailbox, struct error *err)
{
    *barrier = (struct barrier){
        .store = store, .http = http, .job = {catch_up, {.run = end_round, .context = barrier}}};
    if (!store_is_shared(store)) {
        return true;
    }
    struct workers_options worker = {.name = "barrier", .count = 1};
    barrier->workers = workers_start(worker, store, mailbox, err);
    return barrier->workers != NULL;
}

void barrier_stop(struct barrier *barrier)
{
    barrier->http = NULL;
    g_clear_pointer(&barrier->workers, workers_stop);
}

bool barrier_pass(struct barrier *barrier, struct http_conn *conn, struct error *err)
{
    if (!store_is_shared(barrier->store)) {
        return true;
    }
    if (http_awaited_round(conn) > 0) {
        *err = barrier->outcome;
        return err->code == ERROR_NONE;
    }
    /* A round that is under way may have begun before the request was sent. */
    barrier->wanted_round = barrier->started_round + 1;
    start_round_if_due(barrier);
    return http_put_off(conn, barrier->wanted_round, err);
}

bool barrier_pass_with_board(struct barrier *barrier, struct http_conn *conn, struct error *err)
{
    if (http_awaited_round(conn) > 0) {
        *err = barrier->board_outcome;
        return err->code == ERROR_NONE;
    }
    barrier->wants_board = true;
    return barrier_pass(barrier, conn, err);
}
