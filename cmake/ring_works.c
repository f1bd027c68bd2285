#include <liburing.h>

int main(void) {
    struct io_uring ring;
    return io_uring_queue_init(1, &ring, 0) != 0 || io_uring_get_events(&ring) != 0;
}
