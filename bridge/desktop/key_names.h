/* X's symbols for the keys that callers name. */
#pragma once

#include "base/error.h"

#include <X11/X.h>
#include <stdint.h>

enum { CHORD_MAX_KEYS = 8 };

/* Keys that are held down together, in the order in which they are pressed. */
typedef struct {
    KeySym keys[CHORD_MAX_KEYS];
    size_t count;
} chord;

KeySym key_of_character(uint32_t character);

/* Reads names such as "ctrl+shift+t". NULL is a chord of no keys. */
MUST_CHECK bool chord_parse(const char *text, chord *out, error *err);
