/* Takes screenshots, through memory that it shares with X. Any thread may call it. */
#pragma once

#include "desktop/action.h"

#include <X11/Xlib.h>

typedef struct camera camera;

camera *camera_new(Display *x);

/* Appends a PNG of the screen and the pointer. First it waits for up to settle_ms, until the
 * picture has stood still for a moment. */
MUST_CHECK bool camera_take(camera *c, int64_t settle_ms, buffer *png, point *size, error *err);
