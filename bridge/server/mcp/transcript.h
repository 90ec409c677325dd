/* What a tool call shows the model: text, of which it sees a bounded part, and a few images.
 * All zeros is an empty one. Its memory is bounded, however much is added. */
#pragma once

#include "base/json.h"

enum { TRANSCRIPT_SHOWN_BYTES = 16000, TRANSCRIPT_MAX_IMAGES = 8 };
#define TRANSCRIPT_MAX_IMAGE_BYTES (3 * MIB)

typedef struct {
    buffer start; /* all of the text, up to a limit */
    buffer end;   /* its latest bytes */
    uint64_t total_len;
    json_t *images;
} transcript;

/* Frees the memory and leaves an empty one. */
void transcript_release(transcript *t);

void transcript_add(transcript *t, span text);

/* Adds text on a line of its own. */
void transcript_add_line(transcript *t, span text);
void transcript_note(transcript *t, const char *format, ...) PRINTF_LIKE(2);

/* Adds the image, and a line that stands for it or says why it was left out. */
void transcript_add_image(transcript *t, const char *mime_type, span bytes);

/* Whether the model will see less than all of the text. */
bool transcript_is_long(const transcript *t);

/* The "content" of a tool's result. saved_path, or NULL, is the file that holds t->start. */
json_t *transcript_content(const transcript *t, const char *saved_path);
