/* Picks values out of untrusted JSON without building a tree, so that their bytes can be passed on.
 *
 * It accepts what real kernels send and jansson refuses: numbers of any size, NUL in keys,
 * ill-formed UTF-8, lone surrogates, NaN and Infinity. json_scan_write makes all of that strict. */
#pragma once

#include "base/buffer.h"

#include <stdint.h>

enum { JSON_SCAN_MAX_DEPTH = 512 };

/* One well-formed value, borrowed from the scanned text. All zeros means that there is none. */
typedef struct {
    span text;
    bool is_strict; /* already what json_scan_write would make of it */
} json_slice;

/* A position in a text. After a mistake in the text, every call returns false. */
typedef struct {
    span rest;
    bool at_first; /* nothing has been read since the last opening bracket */
    bool failed;
} json_scan;

static inline json_scan json_scan_begin(span text)
{
    return (json_scan){.rest = text};
}

/* Steps into the next value if it opens with `bracket`, '{' or '['. Otherwise nothing changes. */
bool json_scan_enter(json_scan *scan, char bracket);

/* Moves to the next member or item, whose value must then be read or entered. At the closing
 * bracket they step out and return false. */
bool json_scan_next_member(json_scan *scan, json_slice *key);
bool json_scan_next_item(json_scan *scan);

/* Checks the whole of the next value and steps over it. */
bool json_scan_value(json_scan *scan, json_slice *value);

/* True if nothing was wrong and only white space is left. */
bool json_scan_finish(json_scan *scan);

/* The first member of that name. It looks no further, so what follows is unchecked. */
json_slice json_scan_member(span object, const char *name);

bool json_slice_is_string(json_slice value);

/* Whether the value is that string, written without escapes other than "\/". */
bool json_slice_is(json_slice value, const char *text);

/* The value, or fallback unless it is a whole number of at most 18 digits. */
int64_t json_slice_integer(json_slice value, int64_t fallback);

/* Appends the text of a string, and nothing for any other value. Lone surrogates become U+FFFD;
 * ill-formed UTF-8 stays. */
void json_slice_decode(json_slice value, buffer *out);

/* Appends the value as strict JSON, in ASCII and on one line. Numbers keep their spelling, but NaN
 * and Infinity become null. */
void json_scan_write(buffer *out, json_slice value);
