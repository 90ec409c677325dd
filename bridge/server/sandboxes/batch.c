#include "server/sandboxes/batch.h"

#include "base/alloc.h"

struct batch {
    buffer members; /* of sandbox pointers */
    size_t at_once;
    size_t started;
    size_t ended;
    bool starting;
    error failure;
    void (*action)(sandbox *s, sandbox_done done, void *data);
    void (*done)(void *data, const batch *finished);
    void *data;
};

batch *batch_new(size_t at_once)
{
    batch *b = xalloc(sizeof *b);
    b->at_once = at_once;
    return b;
}

void batch_add(batch *b, sandbox *s)
{
    sandbox_ref(s);
    buffer_append(&b->members, &s, sizeof(sandbox *));
}

size_t batch_count(const batch *b)
{
    return b->members.len / sizeof(sandbox *);
}

sandbox *batch_sandbox(const batch *b, size_t index)
{
    return ((sandbox **)b->members.data)[index];
}

const error *batch_failure(const batch *b)
{
    return b->failure.code == ERR_NONE ? NULL : &b->failure;
}

static void on_one_ended(void *data, json_t *result, const error *err);

static void advance(batch *b)
{
    b->starting = true;
    while (b->started < batch_count(b) && b->started - b->ended < b->at_once)
        b->action(batch_sandbox(b, b->started++), on_one_ended, b);
    b->starting = false;
    if (b->ended < batch_count(b))
        return;
    b->done(b->data, b);
    for (size_t i = 0; i < batch_count(b); i++)
        sandbox_unref(batch_sandbox(b, i));
    buffer_release(&b->members);
    free(b);
}

static void on_one_ended(void *data, json_t *result, const error *err)
{
    (void)result;
    batch *b = data;
    if (err && !batch_failure(b))
        b->failure = *err;
    b->ended++;
    if (!b->starting)
        advance(b);
}

void batch_run(batch *b, void (*action)(sandbox *s, sandbox_done done, void *data),
               void (*done)(void *data, const batch *finished), void *data)
{
    b->action = action;
    b->done = done;
    b->data = data;
    advance(b);
}
