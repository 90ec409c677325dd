/* A request's target ("/path?query"), taken apart and decoded. */
#pragma once

#include "server/http/http.h"

enum { TARGET_MAX_PARAMS = 4 };

typedef struct {
    const char *whole;
    const char *path;
    const char **segments; /* decoded and non-empty; ends with NULL */
    http_field *queries;   /* decoded; ends with a NULL name */
    struct {
        span name;
        const char *value;
    } params[TARGET_MAX_PARAMS];
    size_t param_count;
    char *rest; /* what a "{name...}" took */
    char *storage;
} target;

/* Fails for a target that is no path, or that encodes a NUL. Release it either way. */
MUST_CHECK bool target_parse(target *t, const char *text, error *err);
void target_release(target *t);

/* Decodes each %XX in place, and returns the length that is left. */
size_t target_unescape(char *text);
/* The same for a form's field, where "+" is a space. Returns text. */
char *target_decode_form(char *text);

/* As http_match and http_param. */
bool target_match(target *t, const char *pattern);
const char *target_param(const target *t, const char *name);
