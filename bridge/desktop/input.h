/* The mouse and keyboard, which either the agent or a person has. Any thread may call these. */
#pragma once

#include "base/json.h"

#include <X11/Xlib.h>

typedef struct input input;

/* x is for it alone. */
input *input_new(Display *x);

/* Checks all the actions, then carries them out with no other caller's in between. It stops if the
 * caller hangs up. The result is that of the call `actions`. */
json_t *input_act(input *in, const json_t *list, int caller, error *err);

/* Answers the call `controls`, and returns once the caller has hung up. */
void input_give_to_person(input *in, int caller);

bool input_is_persons(input *in);
