/* A hash of all that goes into a stage of a build, by which its result is found again. */
#pragma once

#include "base/error.h"

#include <jansson.h>
#include <sodium.h>

enum { FINGERPRINT_TEXT_SIZE = 17 };

typedef struct {
    crypto_generichash_state state;
} fingerprint;

void fingerprint_start(fingerprint *f, const char *seed);
void fingerprint_add_text(fingerprint *f, const char *text);
/* value may be NULL. */
void fingerprint_add_json(fingerprint *f, const json_t *value);

/* A file or folder: by content, so that a fresh checkout changes nothing. */
MUST_CHECK bool fingerprint_add_files(fingerprint *f, const char *path, error *err);

/* The same by sizes and times alone. What is missing or unreadable adds nothing. */
void fingerprint_add_listing(fingerprint *f, const char *path, const char *const *skip);

void fingerprint_finish(fingerprint *f, char text[FINGERPRINT_TEXT_SIZE]);
