/* What a cell printed and displayed, in order. A line that comes again is counted and not repeated,
 * and a display that is updated keeps its place. */
#pragma once

#include "render/screen.h"
#include "render/section.h"

typedef struct outputs outputs;

outputs *outputs_new(void);
void outputs_free(outputs *o);

void outputs_write(outputs *o, screen_stream stream, span bytes);

/* Adds whole lines. With an id, they replace those that were added under it before. */
void outputs_add_display(outputs *o, span id, const section *lines);

/* Appends all of it. Nothing may be added afterwards. */
void outputs_finish(outputs *o, section *out);
