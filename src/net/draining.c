/* Every idle connection of a server may wait for its drain, and begin that wait afresh after each
 * request. So each worker has a latch of its own to wait on, and a count of those waits, which
 * together hold the listener once. */
#include "net/listener.h"

#include "sched/worker.h"

void weft__listener_set_draining(weft_listener *listener) {
    struct weft__tasks woken = {0};
    weft__store(&listener->is_draining, true, seq_cst);
    for (size_t i = 0; i < WEFT__NET_SHARDS; i++)
        weft__latch_set_into(&listener->shards[i].draining, &woken);
    weft__wake_all(&woken);
}

void weft__listener_clear_draining(weft_listener *listener) {
    for (size_t i = 0; i < WEFT__NET_SHARDS; i++) weft__latch_clear(&listener->shards[i].draining);
    weft__store(&listener->is_draining, false, seq_cst);
}

static bool try_draining(struct weft__op *op) {
    weft_listener *listener = op->data;
    op->result = 0;
    return weft__load(&listener->is_draining, seq_cst) || weft__latch_try(op);
}

static void hold(struct weft__op *op, bool held) {
    weft_listener *listener = op->data;
    if (held)
        op->object =
            &listener->shards[weft__worker_index(weft__this_worker()) % WEFT__NET_SHARDS].draining;
    struct weft__drain_shard *shard =
        WEFT__CONTAINER_OF(op->object, struct weft__drain_shard, draining);
    if (held && weft__fetch_add(&shard->waits, 1) == 0) weft__listener_retain(listener);
    if (!held && weft__fetch_sub(&shard->waits, 1) == 1) weft__listener_release(listener);
}

weft_op weft_op_draining(weft_listener *listener) {
    static const struct weft__op_type draining = {
        "weft_op_draining", try_draining, weft__latch_enlist, weft__latch_withdraw, .hold = hold};
    return weft__op_new(&draining, NULL, listener);
}

bool weft_listener_is_draining(const weft_listener *listener) {
    return weft__load(&listener->is_draining, seq_cst);
}
