/* Finds an ordering bug by trying seeds, and replays the order that shows it. */
#include <inttypes.h>
#include <stdio.h>
#include <weft/weft.h>

struct shop {
    weft_mutex mutex;
    int stock;
    bool verbose;
};

static void note(const struct shop *shop, const char *what) {
    if (shop->verbose) printf("  %s %s: %d\n", weft_task_name(weft_self()), what, shop->stock);
}

static int restock(void *arg) {
    struct shop *shop = arg;
    int error = weft_mutex_lock(&shop->mutex);
    if (error) return error;
    shop->stock++;
    note(shop, "fills the shelf");
    return weft_mutex_unlock(&shop->mutex);
}

/* The bug: it counts on the restocker having run, only because that was spawned first. */
static int sell(void *arg) {
    struct shop *shop = arg;
    int error = weft_mutex_lock(&shop->mutex);
    if (error) return error;
    bool oversold = --shop->stock < 0;
    note(shop, "takes an item");
    weft_mutex_unlock(&shop->mutex);
    return oversold ? -ERANGE : 0;
}

static int trade(void *shop) {
    weft_task *tasks[] = {weft_spawn_with(&(weft_task_options){.name = "restocker"}, restock, shop),
                          weft_spawn_with(&(weft_task_options){.name = "seller"}, sell, shop)};
    return weft_gather(tasks, 2, NULL, WEFT_KEEP_GOING);
}

static bool passes(uint64_t seed, bool verbose) {
    weft_config config = {.virtual_time = true, .shuffle = seed};
    return weft_run_with(&config, trade, &(struct shop){.verbose = verbose}) == 0;
}

int main(void) {
    puts("In the usual order:");
    if (!passes(0, true)) return 1;
    for (uint64_t seed = 1; seed <= 1000; seed++) {
        if (passes(seed, false)) continue;
        fprintf(stderr, "(seed %" PRIu64 " fails)\n", seed); /* it may vary with weft's version */
        puts("Replaying the first seed that fails:");
        return passes(seed, true);
    }
    puts("No seed fails.");
    return 1;
}
