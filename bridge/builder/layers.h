/* Runs a plan's stages, each only if the store has no layer made from the same inputs. */
#pragma once

#include "builder/fingerprint.h"
#include "builder/plan.h"
#include "builder/shelf.h"

typedef struct {
    fingerprint inputs; /* of all stages, and so the same wherever the recipe is built */
    char *root;         /* of the top layer */
    /* Random, so that all that lies on a layer is made again whenever it is. */
    char id[FINGERPRINT_TEXT_SIZE];
    json_t *used; /* from each layer's key to its stage's title */
} layers;

/* With `fresh`, all stages but the system's run again. A plan with an image gets that image's
 * environment. Release the result even after a failure. */
MUST_CHECK bool layers_build(layers *result, const shelf *s, plan *p, bool fresh, error *err);
void layers_release(layers *result);
