/* The container image that a recipe names. skopeo reads it, with the operator's logins. */
#pragma once

#include "builder/image_source.h"

typedef struct {
    image_source source;
    json_t *origin;   /* {reference, digest} */
    json_t *config;   /* as OCI defines it */
    json_t *diff_ids; /* within that: the digests of the uncompressed layers, lowest first */
    json_t *blobs;    /* the manifest's list of those layers, once they have been fetched */
} image;

/* Fetches no layer. */
image *image_open(const recipe *r, const shelf *s, bool fresh, error *err);
void image_free(image *im);

/* A descriptor of a layer as it came. The first call fetches those that the store lacks. One from a
 * registry stays in the store for as long as the folder `keeper` does. */
int image_open_layer(image *im, const shelf *s, size_t index, const char *keeper, error *err);
