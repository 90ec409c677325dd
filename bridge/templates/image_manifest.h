/* How a template on an image's files differs from the others. bridge/image/layout.py agrees. */
#pragma once

#include <jansson.h>

#define IMAGE_TOP "/opt/cellbridge"
/* Takes the name of a script in bridge/image, and its arguments. */
#define IMAGE_RUN IMAGE_TOP "/run"
/* Holds `python` and `pip`, for the interpreter that runs the cells. */
#define IMAGE_SHIMS IMAGE_TOP "/shims"
/* {"env": ..., "python": ...}, from adopt.py. */
#define IMAGE_SETTINGS IMAGE_TOP "/template.json"

/* Has a command that starts one of our kernels do so through its launcher. Others stay. */
void image_manifest_adapt_command(json_t *argv);

/* The same for the zygote and all kernels of a manifest, which then borrows nothing of the host. */
void image_manifest_adapt(json_t *manifest);
