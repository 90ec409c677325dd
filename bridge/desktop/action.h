/* What a caller may ask of the mouse, the keyboard and the windows, as checked values. */
#pragma once

#include "base/json.h"

typedef enum {
    ACTION_MOVE,
    ACTION_CLICK,
    ACTION_MOUSE_DOWN,
    ACTION_MOUSE_UP,
    ACTION_DRAG,
    ACTION_SCROLL,
    ACTION_TYPE,
    ACTION_PRESS,
    ACTION_OPEN,
    ACTION_LAUNCH,
    ACTION_FOCUS,
    ACTION_WAIT,
} action_type;

enum { ACTION_MAX_COUNT = 1000, ACTION_MAX_WAIT_MS = 60 * 1000, ACTION_NOWHERE = -1 };

typedef struct {
    int x, y;
} point;

/* Its strings are borrowed from the JSON, and NULL if they were not given. */
typedef struct {
    action_type type;
    point at; /* ACTION_NOWHERE for where the pointer is */
    point to;
    unsigned button; /* X's number; a turn of the wheel is a click too */
    int64_t count;
    const char *keys;
    const char *text;
    const char *target;
    const char *application;
    int64_t window;
    int64_t ms;
} action;

/* `size` is the screen's. */
MUST_CHECK bool action_parse(const json_t *fields, point size, action *out, error *err);
