/* Domain names, and the patterns `example.com` and `*.example.com`. */
#pragma once

#include "base/json.h"

enum { DOMAIN_SIZE = 256 };

/* Writes the name in lower case, without a final dot. False, leaving "", unless it is made of
 * labels of ASCII letters, digits, `-` and `_`, the last of which does not begin with a digit. */
bool domain_read(span text, char name[DOMAIN_SIZE]);
bool domain_read_pattern(span text, char pattern[DOMAIN_SIZE]);

/* In an object whose keys are patterns: the value of the name itself, or else of the longest
 * wildcard that covers it, or NULL. A wildcard covers any depth, but not the domain itself. */
json_t *domain_find(const json_t *by_pattern, const char *name);
