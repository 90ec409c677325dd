/* What a recipe's `image` names, in the terms that skopeo takes. */
#pragma once

#include "builder/recipe.h"
#include "builder/shelf.h"

typedef struct {
    char *name; /* TRANSPORT:DETAILS */
    char *dir;  /* where its path starts, as skopeo would take a colon in it for a tag's */
    bool is_in_registry;
    bool is_on_loopback; /* and so needs no TLS, as with Docker */
} image_source;

/* Builds the image first, if it is a Dockerfile. Release the source even after a failure. */
MUST_CHECK bool image_source_find(image_source *source, const recipe *r, const shelf *s, bool fresh,
                                  error *err);

/* Has a registry's image go by its digest, so that a tag which moves meanwhile changes nothing. */
void image_source_pin(image_source *source, const char *digest);
void image_source_release(image_source *source);
