/* What a caller asks a build to do, as E2B's SDKs send it. */
#pragma once

#include "base/json.h"

enum { BUILD_MAX_STEPS = 200 };

typedef enum { STEP_RUN, STEP_COPY, STEP_ENV, STEP_WORKDIR, STEP_USER } build_step_type;

typedef struct {
    build_step_type type;
    json_t *args;           /* as many strings as the type takes */
    const char *files_hash; /* of a COPY */
    bool force;
} build_step;

typedef struct {
    json_t *body;      /* holds the strings below */
    const char *image; /* either this, */
    const char *base;  /* or the name of a template or a snapshot */
    char *login;       /* for the image's registry: USER:PASSWORD in base64, or NULL */
    const char *start; /* these two are NULL unless they replace the base's */
    const char *ready;
    bool force;
    size_t step_count;
    build_step steps[BUILD_MAX_STEPS];
} build_order;

/* Takes the registry's password out of body. */
build_order *build_order_new(json_t *body, error *err);
void build_order_free(build_order *order);

const char *build_step_type_name(build_step_type type);
/* "" past the last. */
const char *build_step_arg(const build_step *step, size_t index);
