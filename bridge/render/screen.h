/* What a terminal would be left showing: no colours, and only the last state of each line that was
 * redrawn. Each stream has a cursor of its own, so a progress bar on one wipes nothing that was
 * printed on the other. Lines leave from the top, once too far up to be redrawn. */
#pragma once

#include "base/buffer.h"

typedef enum { SCREEN_STDOUT, SCREEN_STDERR, SCREEN_STREAMS } screen_stream;

/* `line` ends with "\n", unless it is a part of a very long one. */
typedef void screen_line_fn(void *data, screen_stream stream, span line);

typedef struct screen screen;

screen *screen_new(screen_line_fn *on_line, void *data);
void screen_free(screen *s);

void screen_write(screen *s, screen_stream stream, span bytes);

/* Lets every line leave. With keeps_bars, one that is in the middle of being redrawn stays. */
void screen_flush(screen *s, bool keeps_bars);
