/* Unpacks someone else's tar file. A program does it that is confined in a root of its own. */
#pragma once

#include "base/error.h"

/* `scratch` is a private folder on the same file system as into_fd. */
MUST_CHECK bool unpack_archive(const char *archive, const char *scratch, int into_fd, error *err);

/* Makes DIR/root: the tree `below`, or nothing if that is NULL, with an image's layer applied. The
 * two trees share the files that the layer leaves alone. */
MUST_CHECK bool unpack_layer(int layer_fd, const char *diff_id, const char *below, const char *dir,
                             error *err);
