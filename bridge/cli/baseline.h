/* What local files held when they went into a sandbox. Code may run there for hours while they are
 * edited here, and this tells which side has changed a file, so that neither loses its work. */
#pragma once

#include "base/error.h"

#include <sodium.h>
#include <stdint.h>

typedef struct baseline baseline;

typedef struct {
    char hex[2 * crypto_generichash_BYTES + 1];
} content_hash;

content_hash content_hash_finish(crypto_generichash_state *state);

/* Its hex is empty if the file cannot be read. */
content_hash content_hash_of_file(const char *path);

baseline *baseline_new(void);
void baseline_free(baseline *b);

/* Notes that the sandbox has this content of a local file. */
void baseline_put(baseline *b, const char *local, const content_hash *sent);

/* Whether that was the last content noted. */
bool baseline_has(const baseline *b, const char *local, const content_hash *content);

/* Notes a local file or folder that was kept from the sandbox, which so cannot have edited it. */
void baseline_withhold(baseline *b, const char *local);
bool baseline_is_withheld(const baseline *b, const char *local);

/* Gives a fetched file, which lies at `draft`, its place: `local`, unless that has been changed
 * here, and then a name beside it. It is dropped if it holds nothing new. */
MUST_CHECK bool baseline_merge(const baseline *b, const char *draft, const char *local, error *err);

/* The nth name for the sandbox's version of a file: a.sandbox-1.csv. The caller frees it. */
char *baseline_conflict_name(const char *path, unsigned n);

/* The first such name that no local file has, which it announces. The caller frees it. */
char *baseline_place_beside(const char *local);
