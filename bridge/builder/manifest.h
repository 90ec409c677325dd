/* Writes what template.h reads: the template.json of a finished build. */
#pragma once

#include "builder/layers.h"

/* Its version is a hash of the rest and of the top layer's id. */
json_t *manifest_make(const plan *p, const layers *built, error *err);
