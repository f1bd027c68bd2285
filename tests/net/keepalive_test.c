/* A peer that dies is played by a socket that drops all that comes to it. */
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "support/emulator.h"
#include "support/streams.h"

static void kill_peer(weft_stream *peer) {
    /* No packet has that many hops left. */
    CHECK_OK(setsockopt(weft_stream_fd(peer), IPPROTO_IP, IP_MINTTL, &(int){255}, sizeof(int)));
}

static struct link open_with_keepalive(enum link_kind kind) {
    struct link link = link_open(kind);
    CHECK_OK(weft_stream_set_keepalive(link.near, WEFT_SECONDS(3600)));
    CHECK_OK(weft_stream_set_keepalive(link.near, WEFT_SECONDS(1)));
    return link;
}

static int ask_the_dead(void *kind) {
    struct link link = open_with_keepalive(*(enum link_kind *)kind);
    say(link.far, "last words");
    kill_peer(link.far);
    say(link.near, "anybody there?");
    ssize_t result;
    while ((result = weft_write(link.near, "?", 1)) == 1) CHECK_OK(weft_sleep(WEFT_MS(50)));
    CHECK_EQ(result, -ETIMEDOUT);
    hear(link.near, "last words");
    CHECK_EQ(weft_read(link.near, (char[1]){0}, 1), -ETIMEDOUT);
    link_close(link);
    return 0;
}

static int await_the_dead(void *unused) {
    (void)unused;
    struct link link = open_with_keepalive(LINK_TCP);
    kill_peer(link.far);
    say(link.near, "anybody there?");
    CHECK_EQ(weft_read(link.near, (char[1]){0}, 1), -ETIMEDOUT);
    link_close(link);
    return 0;
}

static int pour_into_the_dead(void *unused) {
    (void)unused;
    static const char plenty[1 << 20];
    struct link link = open_with_keepalive(LINK_TCP);
    kill_peer(link.far);
    CHECK_EQ(weft_write(link.near, plenty, sizeof plenty), -ETIMEDOUT);
    link_close(link);
    return 0;
}

static int probe_the_dead(void *unused) {
    (void)unused;
    struct link link = open_with_keepalive(LINK_TCP);
    CHECK_OK(weft_stream_set_option(link.near, IPPROTO_TCP, TCP_KEEPCNT, 1));
    kill_peer(link.far);
    CHECK_EQ(weft_read(link.near, (char[1]){0}, 1), -ETIMEDOUT);
    link_close(link);
    return 0;
}

/* Nothing else ends these waits for a quarter of an hour. They take two seconds, side by side. */
static int lose_peers(void *unused) {
    struct link deaf = open_with_keepalive(LINK_TCP);
    size_t sent = fill_up(deaf.near);
    weft_task *tasks[] = {weft_spawn(ask_the_dead, &(enum link_kind){LINK_TCP}),
                          weft_spawn(ask_the_dead, &(enum link_kind){LINK_LAYERED}),
                          weft_spawn(await_the_dead, unused),
                          weft_spawn(pour_into_the_dead, unused),
                          weft_spawn(probe_the_dead, unused)};
    CHECK_OK(weft_gather(tasks, 5, NULL, 0));
    hear_zeros(deaf.far, sent);
    say(deaf.near, "still here");
    hear(deaf.far, "still here");
    link_close(deaf);
    return 0;
}

Test(keepalive, a_dead_peer_times_out_and_one_that_only_reads_nothing_does_not) {
    SKIP_IF_EMULATED("qemu-user gives only the first four bytes of TCP_INFO");
    run_on(2, lose_peers, NULL);
}
