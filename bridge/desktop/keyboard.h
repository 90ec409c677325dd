/* Presses keys, for any character. One that the layout lacks is lent a key that has no meaning. */
#pragma once

#include "base/span.h"
#include "desktop/key_names.h"

#include <X11/Xlib.h>

typedef struct keyboard keyboard;

/* Reads the layout as it is now. */
keyboard *keyboard_new(Display *x);
/* Gives back the keys that were lent. Accepts NULL. */
void keyboard_free(keyboard *k);

static inline void keyboard_release(keyboard **k)
{
    keyboard_free(TAKE(*k));
}

#define AUTO_KEYBOARD AUTO(keyboard_release)

MUST_CHECK bool keyboard_hold(keyboard *k, const chord *keys, error *err);
void keyboard_let_go(keyboard *k, const chord *keys);

/* Types a little of *text, takes that off it, and waits until the program has read it. */
MUST_CHECK bool keyboard_type_some(keyboard *k, span *text, error *err);

/* Lets go of every key that is down, whoever pressed it. */
void keyboard_let_go_of_all(Display *x);
