/* Builds a Dockerfile with buildah, in the operator's own container storage. */
#pragma once

#include "builder/shelf.h"

/* Returns the image's name as skopeo takes it, for the caller to free. With `fresh`, no step is
 * taken from buildah's cache. */
char *dockerfile_build(const char *path, const char *context, const char *template_name,
                       const shelf *s, bool fresh, error *err);
