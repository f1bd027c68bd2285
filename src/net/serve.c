/* weft_serve: a loop that accepts, and a group of handlers.
 *
 * A handler's place under the cap is taken before its client is accepted. To wait for a place, or
 * for a descriptor, the loop clears `has_room`, looks again, and waits for a handler to set it. */
#include <weft/time.h>

#include "base/clock.h"
#include "net/listener.h"
#include "stream/stream.h"
#include "task/spawn.h"

#define LAST_WORDS WEFT_SECONDS(30)
#define SHORTEST_PAUSE WEFT_MS(5)
#define LONGEST_PAUSE WEFT_MS(250)
#define QUIET_AFTER_WARNING WEFT_SECONDS(60)

enum { STOPPING = 1 /* the runtime is, which is no failure */ };

struct server {
    weft_listener *listener;
    weft_handler *handler;
    void *arg;
    weft_group group;
    struct weft__latch *stopping;
    int64_t pause, quiet_until;
    uint64_t turn;
    size_t allowance;
};

static int run_handler(void *arg) {
    weft_stream *stream = arg;
    struct server *server = stream->server;
    return server->handler(stream, server->arg);
}

/* What any server sees all day. */
static bool is_routine(int error) {
    static const int routine[] = {ECANCELED, ETIMEDOUT, ECONNRESET,   ECONNABORTED, EPIPE,
                                  ENOTCONN,  ENODATA,   EHOSTUNREACH, ENETUNREACH};
    for (size_t i = 0; i < WEFT__COUNT_OF(routine); i++)
        if (error == -routine[i]) return true;
    return false;
}

static void give_place(weft_listener *listener) {
    weft__fetch_sub(&listener->handlers, 1);
    weft__fence_after_lock(); /* pairs with the fence in wait_for_place */
    if (!weft__latch_is_set(&listener->has_room)) weft__latch_set(&listener->has_room);
}

static void end_handler(void *arg, int result, bool ran) {
    weft_stream *stream = arg;
    struct server *server = stream->server;
    if (ran && result < 0 && !is_routine(result))
        weft__log(WEFT_LOG_ERROR, "weft_serve: a handler failed: %s", weft__error_text(result));
    stream->server = NULL;
    if (ran) {
        WEFT_TIMEOUT(LAST_WORDS);
        weft_close(stream);
    } else {
        weft_close(stream);
    }
    give_place(server->listener);
}

static bool take_place(weft_listener *listener) {
    unsigned most = listener->max_connections;
    unsigned count = weft__load(&listener->handlers, seq_cst);
    do
        if (most && count >= most) return false;
    while (!weft__cas(&listener->handlers, &count, count + 1));
    return true;
}

static weft_op latch_op(struct weft__latch *latch) {
    static const struct weft__op_type serving = WEFT__LATCH_OP("weft_serve");
    return weft__op_new(&serving, latch, NULL);
}

/* Waits for one of `ops`, whose first two it fills in. Gives that one's result, or why to drain. */
static int wait_for(struct server *server, weft_op ops[], size_t count) {
    if (weft__latch_is_set(server->stopping)) return STOPPING;
    ops[0] = latch_op(server->stopping);
    ops[1] = latch_op(&server->listener->closing);
    int index = weft__wait_any(ops, count, "weft_serve");
    if (index < 0) return index;
    return index == 0 ? STOPPING : index == 1 ? -EBADF : ops[index].result;
}

static int wait_for_place(struct server *server) {
    weft_listener *listener = server->listener;
    while (!take_place(listener)) {
        weft__latch_clear(&listener->has_room);
        weft__fence(); /* pairs with the one in give_place */
        if (take_place(listener)) break;
        weft_op ops[] = {[2] = latch_op(&listener->has_room)};
        int result = wait_for(server, ops, WEFT__COUNT_OF(ops));
        if (result) return result;
    }
    return 0;
}

/* The client stays in the backlog, so the listener stays ready: only a pause prevents a spin. */
static int sit_out_shortage(struct server *server, int error) {
    int64_t now = weft_now();
    if (now >= server->quiet_until)
        weft__log(WEFT_LOG_WARNING, "weft_serve cannot take more clients for now: %s%s",
                  weft__error_text(error), error == -EMFILE ? " (see RLIMIT_NOFILE)" : "");
    server->quiet_until = weft__time_add(now, QUIET_AFTER_WARNING);
    server->pause = WEFT__MIN(WEFT__MAX(2 * server->pause, SHORTEST_PAUSE), LONGEST_PAUSE);
    weft__latch_clear(&server->listener->has_room);
    weft_op ops[] = {[2] = latch_op(&server->listener->has_room), weft_op_sleep(server->pause)};
    return wait_for(server, ops, WEFT__COUNT_OF(ops));
}

static int start_handler(struct server *server, weft_stream *stream) {
    struct weft__spawn spawn = {run_handler, stream, .at_end = end_handler, .at_end_arg = stream};
    stream->server = server;
    int error = weft__group_spawn(&server->group, &spawn, NULL);
    if (!error) return 0;
    stream->server = NULL;
    weft_close(stream);
    return -ENOMEM;
}

static int serve_one(struct server *server) {
    int result = wait_for_place(server);
    if (result) return result;
    weft_stream *stream = NULL;
    weft_op ops[] = {[2] = weft_op_accept(server->listener, &stream)};
    result = wait_for(server, ops, WEFT__COUNT_OF(ops));
    if (!result) result = start_handler(server, stream);
    if (!result) {
        server->pause = 0;
        return 0;
    }
    give_place(server->listener);
    bool is_shortage = result == -EMFILE || result == -ENFILE || result == -ENOBUFS ||
                       result == -ENOMEM || result == -ENOSPC || result == -ECONNABORTED;
    return is_shortage ? sit_out_shortage(server, result) : result;
}

/* A turn's budget is a few dozen clients, and with thousands of tasks ready, turns are too rare for
 * that to empty the backlog. So the loop may also take one client for each task that is ready. */
static void extend_turn(struct server *server) {
    struct weft__worker *worker = weft__this_worker();
    uint64_t turn = weft__peek(&worker->switches);
    if (turn != server->turn) server->allowance = weft__deque_size(&worker->deque);
    server->turn = turn;
    /* The monitor ends a turn that has lasted too long by zeroing the budget. */
    if (!server->allowance || weft__peek(&worker->budget) <= 0) return;
    server->allowance--;
    weft__poke(&worker->budget, WEFT__BUDGET);
}

static void drain(struct server *server, int64_t grace) {
    weft__listener_set_draining(server->listener);
    WEFT_SHIELD();
    {
        WEFT_TIMEOUT(grace);
        weft__group_wait_empty(&server->group);
    }
    weft_group_cancel(&server->group);
    weft_group_join(&server->group);
}

int weft_serve(weft_listener *listener, weft_handler *handler, void *arg, int64_t grace) {
    struct server server = {listener, handler, arg};
    server.stopping = &weft__task_worker(__func__)->runtime->draining;
    weft__listener_keep(listener);
    weft__source_hold(&listener->source);
    /* Left from an earlier weft_serve, unless that is still draining. */
    if (!weft__load(&listener->handlers, seq_cst)) weft__listener_clear_draining(listener);
    weft_group_open(&server.group, WEFT_KEEP_GOING);

    int result;
    while (!(result = serve_one(&server))) extend_turn(&server);
    weft__source_release(&listener->source);
    drain(&server, grace);
    weft__listener_let_go(listener);
    return result == STOPPING || result == -ECANCELED ? 0 : result;
}
