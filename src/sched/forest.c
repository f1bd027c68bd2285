#include "sched/forest.h"

enum { ID_BITS = 47, MOST_DOUBLINGS = 17 };

void weft__forest_init(struct weft__forest *forest, unsigned number) {
    forest->last_id = (uint64_t)number << ID_BITS;
    /* A lineage of all zero points at slot 0, which is never used and must not match. */
    forest->families[0].id = forest->trees[0].id = UINT64_MAX;
    forest->families_used = forest->trees_used = 1;
}

static uint64_t new_id(struct weft__forest *forest, ptrdiff_t slot) {
    forest->last_id += WEFT__FAMILIES;
    return forest->last_id + (uint64_t)slot;
}

/* There is always one to be had, since each tree in use holds a family. */
static struct weft__tree *open_tree(struct weft__forest *forest) {
    struct weft__tree *tree;
    if (forest->free_trees) {
        tree = weft__tree_of(forest->free_trees);
        forest->free_trees = tree->link.next;
    } else {
        assert(forest->trees_used < WEFT__FAMILIES);
        tree = &forest->trees[forest->trees_used++];
    }
    *tree = (struct weft__tree){.id = new_id(forest, tree - forest->trees)};
    weft__list_append(&forest->round, &tree->link);
    return tree;
}

static void close_tree(struct weft__forest *forest, struct weft__tree *tree) {
    if (forest->round == &tree->link) forest->slice = 0;
    weft__list_remove(&forest->round, &tree->link);
    tree->id = 0;
    tree->link.next = forest->free_trees;
    forest->free_trees = &tree->link;
}

WEFT__INLINE void put_on_top(struct weft__forest *forest, struct weft__tree *tree,
                             struct weft__family *family) {
    family->tree = tree;
    family->older = tree->newest;
    family->newer = NULL;
    if (tree->newest) {
        tree->newest->newer = family;
        forest->buried++;
    } else {
        tree->oldest = family;
    }
    tree->newest = family;
}

WEFT__INLINE void take_off(struct weft__forest *forest, struct weft__family *family) {
    struct weft__tree *tree = family->tree;
    *(family->older ? &family->older->newer : &tree->oldest) = family->newer;
    *(family->newer ? &family->newer->older : &tree->newest) = family->older;
    if (tree->newest)
        forest->buried--;
    else
        close_tree(forest, tree);
}

struct weft__family *weft__forest_open(struct weft__forest *forest, struct weft__lineage *parent,
                                       int64_t now) {
    struct weft__tree *tree = &forest->trees[parent->tree % WEFT__FAMILIES];
    bool nests = tree->id == parent->tree && parent->nested < WEFT__NESTED_FAMILIES;
    struct weft__family *family = forest->free_families;
    if (family) {
        forest->free_families = family->older;
    } else if (forest->families_used < WEFT__FAMILIES) {
        family = &forest->families[forest->families_used++];
    } else {
        family = nests ? tree->newest : weft__tree_of(forest->round->prev)->oldest;
        parent->family = family->id;
        return family;
    }
    if (!nests) tree = open_tree(forest);
    parent->nested += nests;
    parent->tree = tree->id;
    parent->family = family->id = new_id(forest, family - forest->families);
    family->opened_at = now;
    family->pushed = 0; /* so that a small family never adds a skip */
    put_on_top(forest, tree, family);
    return family;
}

/* Children leave from the front, so the count tells whether the last skipper is still here. */
void weft__family_add_skip(struct weft__family *family) {
    if (family->skipper && family->children.count - family->yielders > WEFT__SKIP)
        family->skipper->skip = family->children.last;
    family->skipper = family->children.last;
}

void weft__forest_tidy(struct weft__forest *forest, struct weft__family *family,
                       struct weft__tasks *yielders) {
    while (family->yielders && !(weft__traits_of(family->children.first) & WEFT__NEW)) {
        weft__tasks_push(yielders, weft__tasks_pop(&family->children));
        family->yielders--;
    }
    if (family->children.count) return;
    take_off(forest, family);
    family->id = 0;
    family->older = forest->free_families;
    forest->free_families = family;
}

int64_t weft__forest_split_time(const struct weft__forest *forest) {
    return WEFT__SPLIT_TIME << WEFT__MIN(forest->buried / WEFT__FAMILIES_PER_DOUBLING,
                                         MOST_DOUBLINGS);
}

void weft__forest_charge(struct weft__forest *forest, int64_t elapsed) {
    if (!forest->round) return;
    struct weft__tree *tree = weft__tree_of(forest->round);
    if (tree->id != forest->last_tree) return; /* the one that ran has ended */

    tree->served += elapsed;
    if (tree->oldest != tree->newest && tree->served >= weft__forest_split_time(forest)) {
        struct weft__family *family = tree->oldest;
        take_off(forest, family);
        put_on_top(forest, open_tree(forest), family);
        tree->served = 0;
    }

    forest->slice += elapsed;
    if (forest->slice < WEFT__TREE_SLICE) return;
    forest->slice = 0;
    forest->round = forest->round->next;
}

/* Cuts off the first `count` children, at least one. No skip leads out of the piece afterwards,
 * since the thief may put other tasks behind it. */
static struct weft__tasks cut(struct weft__tasks *children, size_t count) {
    assert(count && count <= children->count);
    struct weft__tasks piece = {children->first, children->first, 1};
    for (;;) {
        weft_task *last = piece.last;
        if (last->skip && piece.count + WEFT__SKIP <= count) {
            piece.last = last->skip;
            piece.count += WEFT__SKIP;
            continue;
        }
        if (last->skip) last->skip = NULL;
        if (piece.count == count) break;
        piece.last = last->next;
        piece.count++;
    }
    children->count -= count;
    if (children->count) children->first = piece.last->next;
    return piece;
}

/* Skips do not count the parents that a family holds, so its children then go one by one. */
static void take_some(struct weft__forest *forest, struct weft__family *family, size_t count,
                      struct weft__tasks *taken, struct weft__tasks *yielders) {
    if (family->yielders) {
        for (count = WEFT__MIN(count, WEFT__MOST_STOLEN); count; count--) {
            weft__tasks_push(taken, weft__forest_take(forest, family, yielders));
            taken->last->skip = NULL;
        }
        return;
    }
    count = WEFT__MIN(count, WEFT__MOST_STOLEN * WEFT__SKIP);
    struct weft__tasks piece = cut(&family->children, count);
    weft__tasks_splice(taken, &piece);
    forest->count -= count;
    forest->taken += (uint32_t)count;
    weft__forest_tidy(forest, family, yielders);
}

uint64_t weft__forest_take_oldest(struct weft__forest *forest, unsigned parts, bool leaves_buried,
                                  struct weft__tasks *taken, struct weft__tasks *yielders) {
    if (!forest->count) return 0;
    struct weft__link *at = forest->round->prev;
    for (; leaves_buried && weft__tree_of(at)->oldest->newer; at = at->prev)
        if (at == forest->round) return 0;
    struct weft__family *family = weft__tree_of(at)->oldest;
    size_t share = (family->children.count - family->yielders + parts - 1) / parts;
    /* Where many trees are no more than one family each, splitting those would move too little. */
    if (!forest->buried)
        share = WEFT__MIN(family->children.count - family->yielders,
                          WEFT__MAX(share, forest->count / parts));
    uint64_t id = family->id;
    take_some(forest, family, share, taken, yielders);
    return id;
}

void weft__forest_lend(struct weft__forest *forest, _Atomic uint64_t *borrowed, bool ignores_loans,
                       struct weft__tasks *taken, struct weft__tasks *yielders) {
    for (unsigned left = forest->count ? forest->families_used - 1 : 0; left; left--) {
        forest->cursor = forest->cursor % (forest->families_used - 1) + 1;
        struct weft__family *family = &forest->families[forest->cursor];
        bool has_lent = family->borrower && weft__peek(family->borrower) == family->id;
        if (!family->id || (has_lent && !ignores_loans)) continue;
        family->borrower = borrowed;
        weft__poke(borrowed, family->id);
        take_some(forest, family, 1, taken, yielders);
        return;
    }
}
