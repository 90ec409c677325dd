/* Carries out one build.
 *
 * Each step that can change files runs in an ordinary sandbox of its own, which is made from the
 * snapshot of the step before. So a step finds the same whether or not that one was cached. Only
 * the last act, which gives the final snapshot the template's names, changes what callers see. */
#pragma once

#include "server/builds/build_log.h"
#include "server/builds/order.h"
#include "server/builds/uploads.h"

typedef struct runner runner;

/* All is borrowed until done has fired, which it does once, from the loop. */
typedef struct {
    uv_loop_t *loop;
    scope *owner;
    const char *build_id;
    const json_t *names; /* NAME:TAG for each tag */
    sandbox_limits limits;
    upload_list *uploads;
    build_log *log;
    json_t *steps; /* gets the id of each cached step that the build makes or uses */
    void (*done)(void *data, const error *err);
    void *data;
} runner_setup;

/* Consumes order. The runner frees itself. */
runner *runner_start(const runner_setup *setup, build_order *order);

/* Makes it fail soon, with that cause. False if it has begun to store the template. */
bool runner_cancel(runner *r, const error *why);
