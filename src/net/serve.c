/* weft_serve: a loop that accepts, the helpers that join it under a flood, and its drain.
 *
 * A handler's place under the cap is taken before its client is accepted. To wait for a place, or
 * for a descriptor, the loop clears `has_room`, looks again, and waits for a handler to set it.
 *
 * On a saturated worker the loop gets one turn for each pass over all connections, which is far too
 * little to empty the backlog. New tasks have a share of the time of their own. So after a batch of
 * clients in a row it starts a helper, which never waits: it accepts one more batch, and if the
 * backlog lasted, leaves the rest to up to two new helpers. There is at most one for each worker.
 */
#include <netinet/tcp.h>
#include <weft/select.h>
#include <weft/time.h>

#include "base/clock.h"
#include "net/handlers.h"
#include "task/group.h"
#include "task/spawn.h"
#include "wait/wait.h"

#define CALL "weft_serve"
#define SHORTEST_PAUSE WEFT_MS(5)
#define LONGEST_PAUSE WEFT_MS(250)
#define QUIET_AFTER_WARNING WEFT_SECONDS(60)

enum {
    STOPPING = 1,      /* the runtime is, which is no failure */
    BATCH = 8,         /* some tens of microseconds of accepting, which fits in one turn */
    LAST_BATCH = 1024, /* in one turn of a drain, which the listener's close waits for */
    LONGEST_BACKLOG = 65536
};

struct server {
    struct weft__handlers handlers;
    weft_listener *listener;
    struct weft__latch *stopping;
    weft_op *until;  /* NULL in weft_serve, which leaves the socket open */
    bool has_waited; /* for `until` */
    weft_group helpers;
    WEFT__OWN_LINE _Atomic unsigned vacancies; /* how many more helpers there may be */
    /* The loop's own. */
    WEFT__OWN_LINE int64_t pause;
    int64_t quiet_until;
};

static weft_op latch_op(struct weft__latch *latch) {
    static const struct weft__op_type serving = WEFT__LATCH_OP(CALL);
    return weft__op_new(&serving, latch, NULL);
}

/* Waits for one of `ops`, whose first two it fills in. Gives that one's result, or why to drain. */
static int wait_for(struct server *server, weft_op ops[], size_t count) {
    if (weft__latch_is_set(server->stopping)) return STOPPING;
    ops[0] = latch_op(server->stopping);
    ops[1] = latch_op(&server->listener->closing);
    int index = weft__wait_any(ops, count, CALL);
    if (index < 0) return index;
    if (index == 0) return STOPPING;
    return index == 1 ? -EBADF : ops[index].result;
}

static int wait_for_place(struct server *server) {
    weft_listener *listener = server->listener;
    while (!weft__handlers_take_place(listener)) {
        weft__latch_clear(&listener->has_room);
        weft__fence(); /* pairs with the one in weft__handlers_give_place */
        if (weft__handlers_take_place(listener)) break;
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

/* Starts a handler for a client that is in the backlog now. Gives 0, or why not. It keeps the
 * worker. */
static int serve_waiting_client(struct server *server, bool heeds_cap) {
    int error = weft__wait_spend(weft__this_worker(), CALL, WEFT__SYSTEM_CALL_COST);
    if (error) return error;
    if (!heeds_cap)
        weft__handlers_add_place(server->listener);
    else if (!weft__handlers_take_place(server->listener))
        return -EBUSY;
    weft_stream *stream;
    error = weft__listener_try_accept(server->listener, &stream);
    if (!error) error = weft__handlers_start(&server->handlers, stream);
    if (error) weft__handlers_give_place(server->listener);
    return error;
}

static bool take_vacancy(struct server *server) {
    unsigned count = weft__peek(&server->vacancies);
    while (count && !weft__cas(&server->vacancies, &count, count - 1)) continue;
    return count;
}

static void give_vacancy(struct server *server) {
    weft__fetch_add(&server->vacancies, 1);
}

static void end_helper(void *server, int result, bool ran) {
    (void)result;
    if (!ran) give_vacancy(server);
}

static int help(void *server);

/* The helper takes over a vacancy that the caller holds. */
static void start_helper(struct server *server) {
    struct weft__spawn spawn = {help, server, .at_end = end_helper, .at_end_arg = server,
                                .spread = true};
    if (weft__group_spawn(&server->helpers, &spawn, NULL)) give_vacancy(server);
}

static void recruit(struct server *server) {
    if (take_vacancy(server)) start_helper(server);
}

static int help(void *server) {
    unsigned count = 0;
    while (count < BATCH && serve_waiting_client(server, true) == 0) count++;
    if (count < BATCH) {
        give_vacancy(server);
    } else {
        start_helper(server);
        recruit(server);
    }
    return 0;
}

static int serve_next_client(struct server *server) {
    int result = wait_for_place(server);
    if (result) return result;
    weft_stream *stream = NULL;
    weft_op ops[] = {[2] = weft_op_accept(server->listener, &stream)};
    result = wait_for(server, ops, WEFT__COUNT_OF(ops));
    if (!result) result = weft__handlers_start(&server->handlers, stream);
    if (!result) {
        server->pause = 0;
        unsigned streak = weft__peek(&server->listener->streak);
        if (streak && streak % BATCH == 0) recruit(server);
        return 0;
    }
    weft__handlers_give_place(server->listener);
    bool is_shortage = result == -EMFILE || result == -ENFILE || result == -ENOBUFS ||
                       result == -ENOMEM || result == -ENOSPC || result == -ECONNABORTED;
    return is_shortage ? sit_out_shortage(server, result) : result;
}

static int await_until(void *arg) {
    struct server *server = arg;
    server->has_waited = weft_select(server->until, 1) == 0;
    if (server->has_waited) weft__listener_begin_close(server->listener);
    return 0;
}

static int accept_clients(struct server *server) {
    struct weft__spawn spawn = {await_until, server, .must_run = true};
    int result = server->until ? weft__group_spawn(&server->helpers, &spawn, NULL) : 0;
    while (!result) result = serve_next_client(server);
    return result;
}

/* Clients go on coming to a socket that others hold, and those are the others' to serve. */
static unsigned most_to_take(const weft_listener *listener) {
    struct tcp_info info;
    bool is_known =
        listener->is_tcp && !listener->is_multipath && weft__listener_is_shared(listener) &&
        getsockopt(listener->source.fd, IPPROTO_TCP, TCP_INFO, &info, &(socklen_t){sizeof info}) ==
            0;
    return is_known ? info.tcpi_unacked : LONGEST_BACKLOG; /* of a listener, that is its backlog */
}

/* Those in the backlog have connected and may have asked, and a close would reset them. So then
 * they are accepted even past the cap, and their handlers wait in the group for their turn. */
static void stop_accepting(struct server *server) {
    weft_listener *listener = server->listener;
    if (server->until) weft__listener_begin_close(listener);
    bool is_closing = weft__latch_is_set(&listener->closing);
    if (is_closing) weft_group_set_limit(&server->handlers.group, listener->max_connections);
    for (unsigned left = most_to_take(listener); left > 0; left--) {
        if (serve_waiting_client(server, !is_closing)) break;
        if (left % LAST_BATCH == 1 && left > 1 && weft_yield()) break;
    }
    weft__source_release(&listener->source);
    if (server->until) weft__listener_end_close(listener, CALL);
}

static void drain(struct server *server, int64_t grace) {
    weft__store(&server->handlers.is_draining, true, seq_cst);
    weft__listener_set_draining(server->listener);
    WEFT_SHIELD();
    weft_group_cancel(&server->helpers);
    weft_group_join(&server->helpers);
    {
        WEFT_TIMEOUT(grace);
        stop_accepting(server);
        weft__handlers_drain(&server->handlers);
    }
    weft_group_cancel(&server->handlers.group);
    weft_group_join(&server->handlers.group);
}

/* Unless another weft_serve is still draining, or begins to meanwhile. */
static void forget_earlier_drain(weft_listener *listener) {
    if (weft__load(&listener->drains, seq_cst)) return;
    weft__listener_clear_draining(listener);
    if (weft__load(&listener->drains, seq_cst)) weft__listener_set_draining(listener);
}

static int serve(weft_listener *listener, weft_op *until, weft_handler *handler, void *arg,
                 int64_t grace) {
    weft_runtime *runtime = weft__worker_runtime(weft__task_worker(CALL));
    struct server server = {.handlers = {listener, handler, arg},
                            .listener = listener,
                            .stopping = &runtime->draining,
                            .until = until,
                            .vacancies = weft__worker_count(runtime)};
    if (!weft__listener_hold(listener)) return -EBADF;
    weft__listener_retain(listener);
    forget_earlier_drain(listener);
    weft_group_open(&server.handlers.group, WEFT_KEEP_GOING);
    weft_group_open(&server.helpers, WEFT_KEEP_GOING);
    weft__group_expect_many(&server.handlers.group);
    weft__group_expect_many(&server.helpers);

    int result = accept_clients(&server);
    weft__fetch_add(&listener->drains, 1);
    drain(&server, grace);
    weft__fetch_sub(&listener->drains, 1);
    weft__listener_release(listener);
    if (until && server.has_waited) return WEFT__MIN(until->result, 0);
    return result == STOPPING || result == -ECANCELED ? 0 : result;
}

int weft_serve(weft_listener *listener, weft_handler *handler, void *arg, int64_t grace) {
    return serve(listener, NULL, handler, arg, grace);
}

int weft_serve_until(weft_listener *listener, weft_op until, weft_handler *handler, void *arg,
                     int64_t grace) {
    return serve(listener, &until, handler, arg, grace);
}
