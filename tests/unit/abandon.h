/* For objects that last as long as their process, and so have no function that frees them. */
#pragma once

#include "base/alloc.h"

#include <uv.h>

static inline void abandon_handle(uv_handle_t *handle, void *unused)
{
    (void)unused;
    uv_close(handle, NULL);
}

/* Silences the loop, as the process's end would. The leak checker can still reach the object. */
static inline void abandon(uv_loop_t *loop, void *object)
{
    static void **volatile abandoned;
    void **link = (void **)xalloc(2 * sizeof(void *));
    link[0] = object;
    link[1] = (void *)abandoned;
    abandoned = link;
    uv_walk(loop, abandon_handle, NULL);
    uv_run(loop, UV_RUN_DEFAULT);
}
