/* Moves the mouse, and presses its buttons. */
#pragma once

#include "desktop/action.h"

#include <X11/Xlib.h>

point pointer_position(Display *x);

/* Takes an action of the mouse, from ACTION_MOVE to ACTION_SCROLL. */
void pointer_act(Display *x, const action *a);

/* Lets go of every button that is down, whoever pressed it. */
void pointer_let_go_of_all(Display *x);
