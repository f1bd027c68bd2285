/* Every constant of the scheduler's policy, and where it comes from. The policy is two rules:
 *
 * Who runs next (level.h). Ready tasks have three origins: woken, new and yielded. The origin
 * that has had the least time lately is served.
 *
 * When to share (steal.c). A worker whose backlog would take longer than a wake offers it to the
 * others. A thief takes only from such a worker, or from one that is stuck or far behind it
 * (balance.c).
 *
 * Figures are from the machine of docs/performance.md, and a guess is called one. No promise of the
 * manual depends on them. */
#ifndef WEFT_SCHED_POLICY_H
#define WEFT_SCHED_POLICY_H

#include <weft/time.h>

/* How long one origin is served between two readings of the clock. A reading takes 21 ns, which is
 * 0.2% of this. */
#define WEFT__STRETCH_TIME WEFT_US(10)
/* How often a busy worker looks at its poller, timers and mailbox. An empty poll by system call
 * takes 0.16 us, which is 0.3% of this. */
#define WEFT__TICK_TIME WEFT_US(50)
/* How often the monitor looks at the workers. It is a guess, which bounds how long a task waits
 * behind a stuck one. */
#define WEFT__MONITOR_TIME WEFT_MS(1)
/* What each turn is charged under virtual time. Only its ratio to the times here matters. */
#define WEFT__VIRTUAL_TURN WEFT_US(1)

/* The backlog that is worth another worker. A futex wake takes the waker 3.3 us, and half of a
 * backlog is what a thief saves it. */
#define WEFT__WAKE_COST WEFT_US(10)
/* A thief that was woken for nothing hears no offers for a time that doubles between these two. At
 * the longest, wakes in vain cost the waker under 2%. */
#define WEFT__SHORTEST_BACK_OFF WEFT_US(25)
#define WEFT__LONGEST_BACK_OFF WEFT_US(200)

/* A task that ends a stretch of this length has its next turn timed by itself. */
#define WEFT__SLOW_TURN (2 * WEFT__STRETCH_TIME)
/* A task whose last turn took this long is computing. It goes behind tasks that yield when it gives
 * way, and stand-ins leave it to the workers, since short tasks would only wait behind it. */
#define WEFT__LONG_TURN WEFT__MONITOR_TIME
/* The monitor ends a turn within two of its looks if the task calls any wait. So only turns of this
 * length call for a stand-in. */
#define WEFT__HELD_TURN (3 * WEFT__MONITOR_TIME)
/* A turn of this length may never end, so no guess keeps a task waiting for it. It is a guess too:
 * twice the longest turn that is not reported. */
#define WEFT__ENDLESS_TURN (2 * WEFT__STALL_TIME)

/* Trees of new tasks take turns of this length. It is a guess: long enough for most fan-outs to end
 * in one, and short beside the monitor's time. */
#define WEFT__TREE_SLICE WEFT_US(250)
/* After a tree has been served this long, its oldest family becomes a tree of its own, so that
 * depth-first order starves nobody. That costs one more path of stacks, so the time doubles for
 * each WEFT__FAMILIES_PER_DOUBLING families that lie beneath others. By that sum a split takes a
 * second at 88 such families, and a minute at 136. The time itself is a guess. */
#define WEFT__SPLIT_TIME WEFT_US(500)

/* A class that has been passed over for this long gets a turn. It is a guess: a burst of urgent
 * work should end first. */
#define WEFT__CLASS_DELAY WEFT_MS(2)

/* The pauses of base/inversion.h. A worker's lets a background thread reach its tick. That thread's
 * outlasts the waiter's sleeps; with 0.25 ms, workers beside `share-stream` did a fifth less. */
#define WEFT__WORKER_PAUSE WEFT__TICK_TIME
#define WEFT__BACKGROUND_PAUSE WEFT_MS(1)
/* Workers pause this often for a background thread that gets no core. A saturated server's p99 was
 * 0.06 ms without that, 0.07 ms with 30, and 0.4 to 0.9 ms with 10. */
#define WEFT__LONGEST_STARVATION WEFT_MS(30)

/* A turn of this length is reported. People notice a tenth of a second. */
#define WEFT__STALL_TIME WEFT_MS(100)
/* How long the thread of a helper that is not needed stays. Starting one takes 24 us. */
#define WEFT__HELPER_LIFETIME WEFT_SECONDS(2)

enum {
    /* The shortest turns take about 20 ns, so this many fill half a stretch. */
    WEFT__LONGEST_STRIDE = 256,
    /* How much a task may do without parking before it must give way, and what a system call counts
     * for. Either way a turn is some tens of microseconds. */
    WEFT__BUDGET = 512,
    WEFT__SYSTEM_CALL_COST = 16,
    /* I/O is completed this many turns ahead: a few ticks' worth of a server's shortest. */
    WEFT__EVENTS_AHEAD = 32,
    /* For a stuck worker, the monitor completes this many times what each other worker has room
     * for. So an idle one gets 128 events a look, which is about what it can answer until the next.
     */
    WEFT__RESCUE_BATCHES = 4,
    /* And this many if none has room: a guess, small beside what a busy worker serves in a look. */
    WEFT__LEAST_RESCUE = 8,
    WEFT__FAMILIES_PER_DOUBLING = 8,
    /* A task that forks and joins more often than this is a loop, not a step of a recursion, and
     * its later families are trees of their own. A recursive matrix product needs 2. */
    WEFT__NESTED_FAMILIES = 8,
    /* A class that is passed over keeps one part in this many of the time. */
    WEFT__CLASS_SHARE = 16,
    /* Each record that a thief reads is a cache miss while the owner may be waiting for the lock.
     * This many are about the cost of a wake. */
    WEFT__MOST_STOLEN = 128,
    /* Of unstarted children it reads only about one in this many, and so takes as many times more.
     * A longer skip would lengthen the walks at the two ends of what it takes. */
    WEFT__SKIP = 16,
    /* An idle thief compares this many offers. `scripts/count fan-out` gave 20 transfers a task for
     * 1, 15 for 4, 14 for 8, and 20 for all. */
    WEFT__OFFERS_COMPARED = 8,
    /* A busy worker takes tasks from one whose delay is longer by one part in this many, and by the
     * monitor's time. It is a guess. */
    WEFT__IMBALANCE = 4,
    /* For mail, two busy workers are compared, or up to this many while all are stuck. A guess. */
    WEFT__MOST_PROBES = 4,
    WEFT__MOST_SPARES = 256,
    /* With the worker itself, that is four threads for each core. */
    WEFT__STAND_INS_PER_WORKER = 3,
    WEFT__BACKGROUND_THREADS_PER_WORKER = 4,
    /* For how many of the monitor's looks a helper is not needed before it is dismissed. */
    WEFT__HELPER_LOOKS = 10,
    /* For how many looks a worker that sleeps inside a task may be waiting for a background thread.
     * Their pauses add up to a time slice of the kernel's, so that two on one core both get to run.
     */
    WEFT__INVERSION_LOOKS = 20,
    /* Beside `share-malloc`, a saturated runtime's p99 was 3.0 ms at 5, 2.2 ms at 10 and 1.3 ms at
     * 19, and it did 56,000, 70,000 and 88,000 turns a second. The pauses make the longest wait
     * about 7 ms at each. */
    WEFT__BACKGROUND_NICE = 19
};

#endif
