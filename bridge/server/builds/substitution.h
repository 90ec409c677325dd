/* Variables in a step's arguments, as a Dockerfile has them. No shell sees the text. */
#pragma once

#include "base/json.h"

enum { SUBSTITUTION_MAX_LEN = 127 * KIB };

/* A new string, with $NAME, ${NAME}, ${NAME:-WORD} and ${NAME:+WORD} replaced from env, and the
 * last two also without their colon. A missing variable is empty, and "\$" is a dollar sign. */
char *substitute(const char *text, const json_t *env, error *err);
