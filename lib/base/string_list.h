/* NULL-terminated arrays of owned strings, as exec takes them. */
#pragma once

#include "base/cleanup.h"

#include <jansson.h>

#define AUTO_STRING_LIST AUTO(string_list_release)

/* From a JSON array of strings. */
char **string_list_from_array(const json_t *array);

/* "NAME=value" entries from a JSON object of strings. */
char **string_list_from_env(const json_t *object);

void string_list_release(char ***list);
