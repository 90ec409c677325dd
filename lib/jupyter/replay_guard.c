#include "jupyter/replay_guard.h"

#include "base/alloc.h"

enum { FIRST_CAPACITY = 64 };

/* The slot that holds the fingerprint, or the empty one where it belongs. */
static uint64_t *find_slot(const replay_set *set, uint64_t fingerprint)
{
    size_t index = fingerprint % set->capacity;
    while (set->slots[index] && set->slots[index] != fingerprint)
        index = (index + 1) % set->capacity;
    return &set->slots[index];
}

static bool holds(const replay_set *set, uint64_t fingerprint)
{
    return set->count > 0 && *find_slot(set, fingerprint);
}

static void grow(replay_set *set)
{
    replay_set old = *set;
    set->capacity = old.capacity ? old.capacity * 2 : FIRST_CAPACITY;
    set->slots = xalloc(set->capacity * sizeof *set->slots);
    for (size_t i = 0; i < old.capacity; i++) {
        if (old.slots[i])
            *find_slot(set, old.slots[i]) = old.slots[i];
    }
    free(old.slots);
}

bool replay_guard_admit(replay_guard *guard, uint64_t fingerprint)
{
    fingerprint |= UINT64_C(1) << 63; /* zero marks an empty slot */
    if (holds(&guard->recent, fingerprint) || holds(&guard->older, fingerprint))
        return false;
    if (guard->recent.count == REPLAY_WINDOW) {
        free(guard->older.slots);
        guard->older = guard->recent;
        guard->recent = (replay_set){0};
    }
    if (guard->recent.count * 2 >= guard->recent.capacity)
        grow(&guard->recent);
    *find_slot(&guard->recent, fingerprint) = fingerprint;
    guard->recent.count++;
    return true;
}

void replay_guard_release(replay_guard *guard)
{
    free(guard->recent.slots);
    free(guard->older.slots);
    *guard = (replay_guard){0};
}
