/* The part of a build that one snapshot comes from, and what builds have in hand between two. */
#pragma once

#include "server/builds/order.h"
#include "server/sandboxes/scope.h"

/* The template on which an image is unpacked, and which gives its sandboxes their kernels. */
#define STAGE_IMAGE_TEMPLATE "base"

typedef enum {
    ACT_END,
    ACT_CREATE,
    ACT_SEND_LOGIN,
    ACT_SEND_UPLOAD,
    ACT_RUN, /* the stage's next command */
    ACT_HALT,
    ACT_RESUME,
    ACT_RUN_CELL,
    ACT_START_UNLESS_KEPT, /* runs the next command, if snapshots hold no processes */
    ACT_START_IF_KEPT,
    ACT_SNAPSHOT,
    ACT_KILL,
} stage_act;

typedef struct {
    const stage_act *acts; /* NULL if it changes only variables */
    json_t *commands;      /* an array of argv */
    char *user;            /* who runs them; NULL for the template's user */
    const char *files_hash;
    bool is_forced;
} stage;

typedef struct {
    const scope *owner;
    sandbox_limits limits; /* zero where they are the base's */
    char *origin;          /* the template or snapshot to go on from */
    char *identity;        /* changes whenever the files of that do */
    json_t *template_env;
    json_t *env; /* over those */
    char *start;
    char *ready;
} build_state;

/* Each describes the stage in *out, and brings the state's variables up to it. */
MUST_CHECK bool stage_for_base(build_state *state, const build_order *order, stage *out,
                               error *err);
MUST_CHECK bool stage_for_step(build_state *state, const build_step *step, stage *out, error *err);
/* Finds the Python of a template that was made from an image. */
void stage_for_python(const build_state *state, stage *out);
/* Tries the template, and makes its snapshot. */
void stage_for_result(const build_state *state, stage *out);

/* The variables of the finished template, as a new object. */
json_t *stage_final_env(const build_state *state);

void stage_release(stage *s);
void build_state_release(build_state *state);
