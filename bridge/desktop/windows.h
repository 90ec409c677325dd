/* The screen's windows, as the window manager tells of them. */
#pragma once

#include "desktop/action.h"

#include <X11/Xlib.h>

point windows_screen_size(Display *x);

/* A new array of {"id", "title", "application", "x", "y", "width", "height", "active"}, front
 * first. */
json_t *windows_list(Display *x);

MUST_CHECK bool windows_focus(Display *x, Window window, error *err);

/* Runs a command that opens something, and waits until its window has come forward and been drawn,
 * for a while at most. */
MUST_CHECK bool windows_open_with(Display *x, const char *const *argv, error *err);

/* Waits, briefly, until the active window has drawn something and then paused. */
void windows_await_reaction(Display *x);

/* Waits until the active window's program has read all that X has sent it so far. */
void windows_await_reader(Display *x);
