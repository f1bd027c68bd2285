/* An ignored result that loses something is a compiler warning. */
#include "support/run.h"

#ifndef __clang__ /* which cannot be asked for an attribute */
#define CHECK_WARNS(call) CHECK(__builtin_has_attribute(call, warn_unused_result))

Test(must_use, marks_each_call_that_can_drop_what_it_was_given) {
    CHECK_WARNS(weft_queue_put);
    CHECK_WARNS(weft_group_spawn);
    CHECK_WARNS(weft_group_spawn_with);
    CHECK_WARNS(weft_future_resolve);
    CHECK_WARNS(weft_local_set);
    CHECK_WARNS(weft_blocking);
    CHECK_WARNS(weft_blocking_brief);
    CHECK_WARNS(weft_write);
    CHECK_WARNS(weft_writev);
    CHECK_WARNS(weft_write_buffered);
    CHECK_WARNS(weft_flush);
    CHECK_WARNS(weft_sendfile);
    CHECK_WARNS(weft_copy);
    CHECK_WARNS(weft_udp_send);
    CHECK_WARNS(weft_udp_send_to);
    CHECK_WARNS(weft_trace_stop);
    CHECK_WARNS(weft_broadcast_send);
    CHECK_WARNS(weft_snapshot_set);
}
#endif

Test(must_use, an_ignored_call_is_still_made) {
    weft_queue *queue = weft_queue_new(sizeof(int), 1);
    WEFT_IGNORE(weft_queue_put(queue, &(int){1}));
    CHECK_EQ(weft_queue_size(queue), 1);
    weft_queue_free(queue);
}
