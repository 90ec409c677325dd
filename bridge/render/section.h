/* One part of a rendering, of any length, in bounded memory. All zeros is an empty one. */
#pragma once

#include "base/buffer.h"

#define SECTION_KEPT_BYTES (16 * MIB)

typedef struct {
    buffer start; /* all of the text, up to SECTION_KEPT_BYTES */
    buffer end;   /* the latest of what came after that */
    uint64_t characters_between;
} section;

void section_release(section *s);
void section_add(section *s, span text);

/* Adds a line break, unless the section is empty or ends with one. */
void section_end_line(section *s);

typedef struct {
    size_t most;            /* at least SECTION_MIN_LIMIT */
    bool counts_bytes;      /* and not characters */
    const char *saved_path; /* a file that holds the sections uncut, for markers to name; or NULL */
} section_limit;

enum { SECTION_MIN_LIMIT = 200, SECTION_MAX_JOINED = 5 };

/* Appends the sections in order. They share the room, so that a flood in one cannot push out
 * another. One that is too long loses its middle, for a marker. */
void section_join(const section *sections, size_t count, section_limit limit, buffer *out);
