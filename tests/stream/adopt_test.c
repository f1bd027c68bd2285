#include <sys/mman.h>
#include <termios.h>

#include "support/streams.h"

Test(adopt, refuses_what_is_no_stream_and_leaves_it_open) {
    weft_stream *stream;
    CHECK_EQ(weft_stream_from_fd(&stream, -1), -EBADF);
    int directory = open("/", O_RDONLY);
    CHECK_EQ(weft_stream_from_fd(&stream, directory), -EISDIR);
    CHECK(!stream);
    CHECK_OK(close(directory));
}

struct input {
    int ours, theirs; /* the parent shell's copy of standard input, and whoever types */
};

static int read_a_little_of_stdin(void *arg) {
    struct input *input = arg;
    CHECK_EQ(dup2(input->ours, STDIN_FILENO), STDIN_FILENO);
    weft_stream *stream = stream_of(STDIN_FILENO);
    hear_nothing(stream);
    CHECK_EQ(write(input->theirs, "ab\n", 3), 3);
    weft_op op = weft_op_readable(stream);
    CHECK_OK(weft_select(&op, 1));
    char byte;
    CHECK_EQ(weft_read(stream, &byte, 1), 1);
    CHECK_EQ(byte, 'a');
    CHECK_EQ(fcntl(input->ours, F_GETFL) & O_NONBLOCK, 0);
    char rest[8];
    CHECK_EQ(read(input->ours, rest, sizeof rest), 2);
    hear_nothing(stream); /* and the runtime still stops at once */
    return weft_close(stream);
}

static struct input open_terminal(void) {
    int master = posix_openpt(O_RDWR | O_NOCTTY);
    CHECK_GE(master, 0);
    CHECK_OK(unlockpt(master));
    return (struct input){open(ptsname(master), O_RDWR | O_NOCTTY), master};
}

Test(adopt, standard_input_stays_usable_for_the_parent) {
    int pipe_ends[2];
    int sockets[2];
    CHECK_OK(pipe(pipe_ends));
    CHECK_OK(socketpair(AF_UNIX, SOCK_STREAM, 0, sockets));
    struct input inputs[] = {
        {pipe_ends[0], pipe_ends[1]}, {sockets[0], sockets[1]}, open_terminal()};
    for (int i = 0; i < 3; i++) {
        check_context("input %d", i);
        for (unsigned workers = 1; workers <= 2; workers++) {
            CHECK_EQ(dup2(inputs[i].ours, STDIN_FILENO), STDIN_FILENO); /* so no ring takes it */
            run_on(workers, read_a_little_of_stdin, &inputs[i]);
        }
    }
}

TASK_TEST(adopt, a_terminal_that_is_not_read_blocks_no_worker) {
    enum { SIZE = 100000 };
    struct input terminal = open_terminal();
    struct termios raw;
    CHECK_OK(tcgetattr(terminal.ours, &raw));
    cfmakeraw(&raw);
    CHECK_OK(tcsetattr(terminal.ours, TCSANOW, &raw));
    struct link link = {stream_of(terminal.ours), stream_of(terminal.theirs)};
    struct delivery delivery = {link.near, pattern(SIZE), SIZE};
    weft_task *writer = weft_spawn(deliver, &delivery);
    CHECK_OK(weft_sleep(WEFT_MS(2)));
    hear_bytes(link.far, delivery.bytes, SIZE);
    CHECK_OK(weft_join(writer));
    free((void *)delivery.bytes);
    link_close(link);
}

TASK_TEST(adopt, a_regular_file_is_read_and_written_at_its_position) {
    int fd = memfd_create("test", 0);
    weft_stream *out = stream_of(dup(fd));
    say(out, "skip\none\n");
    CHECK_EQ(weft_write_buffered(out, "two", 3), 3);
    CHECK_OK(weft_close(out));
    CHECK_EQ(lseek(fd, 5, SEEK_SET), 5);
    weft_stream *in = stream_of(fd);
    weft_op op = weft_op_readable(in);
    CHECK_OK(weft_select(&op, 1));
    char line[8];
    CHECK_EQ(weft_read_line(in, line, sizeof line), 4);
    CHECK_EQ(weft_read_line(in, line, sizeof line), 3);
    CHECK_STR(line, "two");
    hear_end(in);
    CHECK_OK(weft_close(in));
}

TASK_TEST(adopt, the_wrong_end_of_a_pipe_gives_an_error) {
    struct link link = link_open(LINK_PIPE);
    CHECK_EQ(weft_read(link.near, (char[1]){0}, 1), -EBADF);
    CHECK_EQ(weft_write(link.far, "x", 1), -EBADF);
    link_close(link);
}
