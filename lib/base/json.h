/* Requests and configuration on jansson: parsing, writing, and fields with errors that
 * name them. */
#pragma once

#include "base/buffer.h"
#include "base/error.h"

#include <jansson.h>
#include <stdint.h>

#define AUTO_JSON AUTO(json_decrefp)

/* A value takes as little as 3 bytes of text, and over 200 in a tree. An empty array or object
 * counts twice. */
enum { JSON_MAX_VALUES = 100 * 1000 };

/* The only way that untrusted text becomes a tree. Fails with ERR_INVALID, saying where, or with
 * ERR_TOO_LARGE before it has built anything. Strings may hold NUL. */
json_t *json_parse(span text, error *err);
json_t *json_parse_object(span text, error *err);

/* Appends compact, ASCII-only JSON. */
void json_write(buffer *out, const json_t *value);

/* A JSON string from any bytes: ill-formed UTF-8 is replaced, where json_string gives NULL. */
json_t *json_from_text(span text);

/* JSON has one type of number, so 60.0 and 6e1 are as whole as 60, here and in all that follows. */
MUST_CHECK bool json_whole_number(const json_t *value, int64_t *out);

/* The string at key, or NULL if there is none. */
const char *json_get_string(const json_t *object, const char *key);
/* The integer at key, or fallback if there is none. */
int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback);

/* Optional fields. Absent or null leaves *out alone; another type or range is ERR_INVALID.
 * Results are borrowed from object. A string with a NUL in it is refused. */
MUST_CHECK bool json_field_string(const json_t *object, const char *key, const char **out,
                                  error *err);
MUST_CHECK bool json_field_bool(const json_t *object, const char *key, bool *out, error *err);
MUST_CHECK bool json_field_integer(const json_t *object, const char *key, int64_t min, int64_t max,
                                   int64_t *out, error *err);
/* An object whose values are all strings. */
MUST_CHECK bool json_field_string_map(const json_t *object, const char *key, json_t **out,
                                      error *err);
/* The same, with keys that can name environment variables. */
MUST_CHECK bool json_field_env(const json_t *object, const char *key, json_t **out, error *err);
/* An array of strings. */
MUST_CHECK bool json_field_string_list(const json_t *object, const char *key, json_t **out,
                                       error *err);
