/* Writes asterisks over secrets in a stream of bytes, in whatever pieces that arrives. Lengths
 * stay as they are. A secret is found as it is, as JSON escapes it, and as URLs do. */
#pragma once

#include "base/json.h"

/* All zeros is a mask that hides nothing. */
typedef struct {
    json_t *forms; /* the longest first, since one may hold another */
    buffer held;
} mask;

void mask_release(mask *m);

/* The secret has no control character. Its last word, if long, is hidden by itself too. */
void mask_add_secret(mask *m, const char *secret);

/* Appends what is sure to be clear. The end of the last line is held back, whatever it holds, so
 * that what does come out tells nothing of how a secret begins. */
void mask_write(mask *m, span bytes, buffer *out);

/* Appends what was held back. */
void mask_flush(mask *m, buffer *out);
