/* NULL-terminated arrays of owned strings, as exec takes them. */
#pragma once

#include "base/cleanup.h"
#include "base/span.h"

#include <jansson.h>

#define AUTO_STRING_LIST AUTO(string_list_release)

/* From a JSON array of strings. */
char **string_list_from_array(const json_t *array);

/* "NAME=value" entries from a JSON object of strings. */
char **string_list_from_env(const json_t *object);

/* Back to such an object, from entries that each end with a NUL. Malformed ones are left out. */
json_t *string_list_parse_env(span entries);

void string_list_release(char ***list);
