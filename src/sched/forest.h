/* One worker's unstarted tasks, and the order in which they start.
 *
 * A family is the unstarted children of one parent, in the order of spawning. A tree is a stack of
 * families: a child that spawns puts its family on top of the tree that it came from, unless it has
 * since done I/O or waited for anything but children. The top is served first, so a recursion runs
 * depth first and holds one stack for each level. Trees take turns, so unrelated fan-outs get equal
 * time. Now and then the bottom family of a tree is split off as a tree of its own, so that no
 * recursion, however long, starves an older parent's children.
 *
 * One child in WEFT__SKIP points to the sibling that many places on. So a thief can cut a family in
 * two while it reads few of the records, each of which is in another core's cache.
 *
 * Families and trees are known by ids, of which each forest has 2^39 to itself. So an id that a
 * task has kept is either still good here, or matches nothing. */
#ifndef WEFT_SCHED_FOREST_H
#define WEFT_SCHED_FOREST_H

#include "sched/policy.h"
#include "sched/task.h"

/* When all are in use, parents share families. The low bits of an id are its slot. */
enum { WEFT__FAMILIES = 256 };

struct weft__family {
    uint64_t id;                 /* 0 while it is free */
    struct weft__tasks children; /* the first is unstarted; later ones may be yielding parents */
    size_t yielders;
    unsigned pushed;    /* it wraps around */
    weft_task *skipper; /* NULL, or the child that gets the next skip unless it has left by then */
    struct weft__tree *tree;
    struct weft__family *older, *newer; /* `older` also links the free ones */
    int64_t opened_at;
    _Atomic uint64_t *borrower; /* the last, perhaps of an earlier family in this slot */
};

struct weft__tree {
    uint64_t id;
    struct weft__family *oldest, *newest;
    struct weft__link link; /* `next` also links the free ones */
    int64_t served;         /* since it was last split */
};

struct weft__forest {
    struct weft__link *round; /* the trees, from the one whose turn it is */
    size_t count;             /* of unstarted tasks */
    uint32_t taken;           /* how many have ever left; it wraps around */
    unsigned buried;          /* families that are not the top of their tree */
    uint64_t last_id;
    uint64_t last_tree; /* that a task was taken from */
    int64_t slice;      /* what the first tree has had of its turn */
    struct weft__family *free_families;
    struct weft__link *free_trees;
    unsigned families_used, trees_used; /* slots that were ever in use */
    unsigned cursor;                    /* see weft__forest_lend */
    struct weft__family families[WEFT__FAMILIES];
    struct weft__tree trees[WEFT__FAMILIES];
};

/* `forest` starts as all zero. No two in a runtime have the same `number`, which is below 2^17. */
void weft__forest_init(struct weft__forest *forest, unsigned number);

struct weft__family *weft__forest_open(struct weft__forest *forest, struct weft__lineage *parent,
                                       int64_t now);
/* After each WEFT__SKIP pushes. */
void weft__family_add_skip(struct weft__family *family);
/* For a family that is empty, or whose first is a yielding parent. Those go to `yielders`. */
void weft__forest_tidy(struct weft__forest *forest, struct weft__family *family,
                       struct weft__tasks *yielders);

/* How long to wait before another buried family becomes a tree here. See WEFT__SPLIT_TIME. */
int64_t weft__forest_split_time(const struct weft__forest *forest);
/* Accounts for the time that the tasks taken last have run. */
void weft__forest_charge(struct weft__forest *forest, int64_t elapsed);

/* For thieves. Takes one in `parts` of the oldest family of the tree whose turn is furthest off. In
 * a recursion those are the largest pieces of work. One that `leaves_buried` passes over the trees
 * that have several families. Returns the family's id, or 0. */
uint64_t weft__forest_take_oldest(struct weft__forest *forest, unsigned parts, bool leaves_buried,
                                  struct weft__tasks *taken, struct weft__tasks *yielders);
/* For stand-ins, which parents must share. Takes one task, from each family in turn, and puts the
 * family's id in `*borrowed`. That family lends no other for as long as it stays there, except to
 * one that `ignores_loans`. */
void weft__forest_lend(struct weft__forest *forest, _Atomic uint64_t *borrowed, bool ignores_loans,
                       struct weft__tasks *taken, struct weft__tasks *yielders);

WEFT__INLINE struct weft__tree *weft__tree_of(struct weft__link *link) {
    return WEFT__CONTAINER_OF(link, struct weft__tree, link);
}

/* NULL unless the parent has unstarted children here. */
WEFT__INLINE struct weft__family *weft__forest_family_of(struct weft__forest *forest,
                                                         const struct weft__lineage *parent) {
    struct weft__family *family = &forest->families[parent->family % WEFT__FAMILIES];
    return family->id == parent->family ? family : NULL;
}

WEFT__INLINE void weft__forest_push(struct weft__forest *forest, struct weft__lineage *parent,
                                    weft_task *child, int64_t now) {
    struct weft__family *family = weft__forest_family_of(forest, parent);
    if (!family) family = weft__forest_open(forest, parent, now);
    weft__tasks_push(&family->children, child);
    forest->count++;
    child->skip = NULL;
    if (WEFT__UNLIKELY(++family->pushed % WEFT__SKIP == 0)) weft__family_add_skip(family);
}

/* Makes a family of `children`, which are as a thief got them, and empties that list. */
WEFT__INLINE void weft__forest_adopt(struct weft__forest *forest, struct weft__tasks *children,
                                     int64_t now) {
    struct weft__family *family = weft__forest_open(forest, &(struct weft__lineage){0}, now);
    forest->count += children->count;
    family->skipper = NULL;
    weft__tasks_splice(&family->children, children);
}

/* Holds a yielding parent back until its children have started. */
WEFT__INLINE void weft__family_hold(struct weft__family *family, weft_task *parent) {
    weft__tasks_push(&family->children, parent);
    family->yielders++;
}

/* The family whose first child starts next. The forest is not empty. */
WEFT__INLINE struct weft__family *weft__forest_top(const struct weft__forest *forest) {
    assert(forest->count);
    return weft__tree_of(forest->round)->newest;
}

WEFT__INLINE weft_task *weft__forest_take(struct weft__forest *forest, struct weft__family *family,
                                          struct weft__tasks *yielders) {
    weft_task *child = weft__tasks_pop(&family->children);
    assert(weft__traits_of(child) & WEFT__NEW);
    forest->count--;
    forest->taken++;
    if (!family->children.count || family->yielders) weft__forest_tidy(forest, family, yielders);
    return child;
}

WEFT__INLINE weft_task *weft__forest_pop(struct weft__forest *forest,
                                         struct weft__tasks *yielders) {
    struct weft__family *family = weft__forest_top(forest);
    family->children.first->family = family->id;
    family->children.first->tree = forest->last_tree = family->tree->id;
    return weft__forest_take(forest, family, yielders);
}

#endif
