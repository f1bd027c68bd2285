#include "intercept/gate.h"

#include <poll.h>

#include "scene.h"

Test(gate, it_shuts_out_only_the_same_file_in_the_same_direction) {
    enum { COUNT = 1024 };
    static struct weft__gate gates[COUNT];
    for (unsigned i = 0; i < COUNT; i++) {
        gates[i] = (struct weft__gate){{1, i}, POLLIN};
        CHECK(weft__gate_take(&gates[i]));
    }
    struct weft__gate rival = {{1, 7}, POLLIN};
    struct weft__gate writer = {{1, 7}, POLLOUT};
    struct weft__gate elsewhere = {{2, 7}, POLLIN};
    CHECK(!weft__gate_take(&rival));
    CHECK(weft__gate_take(&writer) && weft__gate_take(&elsewhere));
    for (unsigned i = 0; i < COUNT; i++) weft__gate_release(&gates[i]);
    CHECK(weft__gate_take(&rival));
    weft__gate_release(&rival);
    weft__gate_release(&writer);
    weft__gate_release(&elsewhere);
}
