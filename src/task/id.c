/* A task gets its id when somebody first asks for it. The record has no room for one, so each slab
 * has a table, and a bit of the task's life says that its entry is valid. */
#include "base/records.h"
#include "task/local.h"

enum { IDS_PER_DRAW = 64 }; /* so that threads seldom write the one counter */

static uint64_t new_id(void) {
    static _Atomic uint64_t drawn;
    static _Thread_local uint64_t last;
    if (last % IDS_PER_DRAW == 0) last = weft__fetch_add(&drawn, IDS_PER_DRAW);
    return ++last;
}

uint64_t weft_task_id(const weft_task *task) {
    if (!task) return 0;
    uint64_t *id = weft__record_note(task);
    if (!id) return 0;
    weft__spin *word = (weft__spin *)&task->life;
    if (weft__spin_read(word) & WEFT__HAS_ID) return *id;
    uint32_t life = weft__spin_lock(word);
    if (!(life & WEFT__HAS_ID)) *id = new_id();
    weft__spin_unlock_as(word, life | WEFT__HAS_ID);
    return *id;
}

uint64_t weft_self_id(void) {
    return weft_task_id(weft__acting_task());
}
