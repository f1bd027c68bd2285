/* Descriptors that others use too: pipes, FIFOs, terminals and sockets of messages. */
#include <stdio.h>
#include <sys/stat.h>
#include <termios.h>

#include "support/streams.h"

TASK_TEST(kinds, an_exact_read_or_a_limited_copy_leaves_the_rest_in_a_pipe) {
    int fds[2];
    CHECK_OK(pipe(fds));
    CHECK_EQ(write(fds[1], "one\ntwo\nthree\n", 14), 14);
    weft_stream *input = stream_of(dup(fds[0]));
    struct link sink = link_open(LINK_UNIX);
    hear(input, "one\n");
    CHECK_OK(weft_copy(sink.near, input, 4, NULL));
    hear(sink.far, "two\n");
    CHECK_OK(weft_close(input));
    close(fds[1]);
    char rest[16] = "";
    CHECK_EQ(read(fds[0], rest, sizeof rest), 6);
    CHECK_STR(rest, "three\n");
    close(fds[0]);
    link_close(sink);
}

TASK_TEST(kinds, a_fifo_serves_one_writer_after_another) {
    char path[64];
    snprintf(path, sizeof path, P_tmpdir "/weft-fifo-%d", (int)getpid());
    CHECK_OK(mkfifo(path, 0600));
    weft_stream *fifo = stream_of(open(path, O_RDONLY | O_NONBLOCK));
    hear_nothing(fifo);
    for (int round = 0; round < 3; round++) {
        int writer = open(path, O_WRONLY);
        CHECK_EQ(write(writer, "hello", 5), 5);
        hear(fifo, "hello");
        hear_nothing(fifo);
        close(writer);
        hear_end(fifo);
    }
    CHECK_OK(weft_close(fifo));
    CHECK_OK(unlink(path));
}

/* Returns the master, and sets the slave. Both block. */
static int open_terminal(int *slave) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK(master >= 0 && grantpt(master) == 0 && unlockpt(master) == 0);
    *slave = open(ptsname(master), O_RDWR | O_NOCTTY);
    CHECK_GE(*slave, 0);
    return master;
}

static void make_raw(int terminal) {
    struct termios mode;
    CHECK_OK(tcgetattr(terminal, &mode));
    cfmakeraw(&mode);
    CHECK_OK(tcsetattr(terminal, TCSANOW, &mode));
}

VIRTUAL_TEST(kinds, a_terminal_that_nobody_reads_times_a_write_out_and_keeps_its_flags) {
    char line[80];
    memset(line, 'x', sizeof line);
    line[sizeof line - 1] = '\n';
    for (int to_master = 0; to_master < 2; to_master++) {
        int slave;
        int master = open_terminal(&slave);
        if (to_master) make_raw(slave);
        int fd = to_master ? master : slave;
        weft_stream *terminal = stream_of(dup(fd));
        ssize_t result;
        WEFT_TIMEOUT(WEFT_MS(200));
        do result = weft_write(terminal, line, sizeof line);
        while (result == sizeof line);
        CHECK_EQ(result, -ETIMEDOUT);
        CHECK(!(fcntl(fd, F_GETFL) & O_NONBLOCK));
        weft_close(terminal);
        close(master);
        close(slave);
    }
}

TASK_TEST(kinds, a_terminal_goes_on_after_control_d) {
    int slave;
    int master = open_terminal(&slave);
    weft_stream *terminal = stream_of(slave);
    CHECK_EQ(write(master, "\4more\n", 6), 6);
    hear_end(terminal);
    hear(terminal, "more\n");
    CHECK_OK(weft_close(terminal));
    close(master);
}

TASK_TEST(kinds, no_read_drops_a_part_of_a_message) {
    enum { SIZE = 8000, LARGE = 100000 };
    char *bytes = pattern(LARGE);
    char *heard = malloc(LARGE);
    for (int type = SOCK_DGRAM; type; type = type == SOCK_DGRAM ? SOCK_SEQPACKET : 0) {
        int fds[2];
        CHECK_OK(socketpair(AF_UNIX, type, 0, fds));
        weft_stream *messages = stream_of(fds[0]);
        const size_t sizes[] = {SIZE, 0, SIZE, LARGE};
        for (size_t i = 0; i < 4; i++) CHECK_EQ(send(fds[1], bytes, sizes[i], 0), sizes[i]);
        close(fds[1]);
        CHECK_EQ(weft_read_exact(messages, heard, SIZE), SIZE);
        CHECK(!memcmp(heard, bytes, SIZE));
        CHECK_EQ(weft_read(messages, heard, 10), 10);
        CHECK_EQ(weft_read(messages, heard + 10, LARGE - 10), SIZE - 10);
        CHECK(!memcmp(heard, bytes, SIZE));
        hear_bytes(messages, bytes, LARGE);
        if (type == SOCK_SEQPACKET) hear_end(messages);
        CHECK_OK(weft_close(messages));
    }
    free(bytes);
    free(heard);
}
