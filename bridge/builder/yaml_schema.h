/* Reads YAML into JSON by a table of fields, so that each mistake is reported with its line. */
#pragma once

#include "base/error.h"
#include "base/span.h"

#include <jansson.h>

typedef enum {
    FIELD_TEXT,
    FIELD_FLAG,     /* true or false */
    FIELD_COUNT,    /* a whole number from 1 to INT32_MAX */
    FIELD_LIST,     /* of texts */
    FIELD_MAP,      /* from text to text */
    FIELD_SECTION,  /* a mapping with the keys in `fields` */
    FIELD_SECTIONS, /* named sections; a list of names stands for empty ones */
} field_kind;

/* NULL if the text is acceptable, else what is wrong with it, to follow the text in a message. */
typedef const char *text_check(const char *text);

typedef struct yaml_field {
    const char *name;
    field_kind kind;
    text_check *check;               /* for a text, a list's items or a map's values */
    text_check *check_key;           /* for the keys of a map and the names of sections */
    const struct yaml_field *fields; /* ended by {0} */
} yaml_field;

/* A field left empty is left out of the result. Each key and item gets its line number in `lines`
 * under its path, as "limits.cpu_count" or "packages.numpy". Errors start with
 * "FILE_NAME:LINE: ". */
json_t *yaml_schema_read(span text, const char *file_name, const yaml_field *fields, json_t *lines,
                         error *err);
