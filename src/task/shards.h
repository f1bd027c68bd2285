/* The children of a busy group, in many lists, so that its spawns and ends take no one lock.
 *
 * A shard is in use from when it is opened until it is closed, both under the group's lock.
 * Meanwhile it counts as one child of the group, and tasks join and leave it under its own lock
 * alone.
 * - Whoever waits for the group to be empty first closes the empty shards, and marks the others as
 *   watched. The last child of a watched shard takes the group's lock, and closes it.
 * - A cancel or a limit needs all children in one list. It moves them to the group's own, and
 * closes every shard for good.
 * - The group's lock is taken before a shard's.
 *
 * The join detaches the shards under the group's lock, and frees them. No child can reach them by
 * then, and no later holder of that lock. Only a spawn that comes too late still can, so it holds
 * its worker's `in_group_spawn` while it looks, and the join waits for that. */
#ifndef WEFT_TASK_SHARDS_H
#define WEFT_TASK_SHARDS_H

#include "task/group.h"

/* These two are for a caller that does not hold the group's lock. After false it must take that. */

/* Gives a new child its `life`, and puts it in an open shard. */
bool weft__shards_try_add(struct weft__group *group, weft_task *child, uint32_t life);
/* For a child that was put in a shard, like weft__shards_remove. */
bool weft__shards_try_remove(struct weft__group *group, weft_task *child);

/* The rest need the group's lock. */

/* Gives the group shards, if there is memory. They start open, unless somebody waits for the group;
 * a spawn opens one that is closed. */
void weft__shards_make(struct weft__group *group);
/* For a group that has them. Both return false if the child belongs in the group's own list. */
bool weft__shards_add(struct weft__group *group, weft_task *child);
bool weft__shards_remove(struct weft__group *group, weft_task *child);
/* Whether any shard is open. One that is not watched may be open and empty. */
bool weft__shards_are_open(struct weft__group *group);
/* Closes those that are empty, and watches the rest. */
void weft__shards_watch(struct weft__group *group);
/* Moves their children to the group's own list, and counts them as launched. */
void weft__shards_merge(struct weft__group *group);
/* Takes them from a group that is empty for good. NULL if it has none. */
struct weft__shards *weft__shards_detach(struct weft__group *group);

/* Once they are detached, with no lock held. NULL is ignored. */
void weft__shards_free(struct weft__shards *shards, weft_runtime *runtime);

#endif
