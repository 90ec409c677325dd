/* An S3 bucket, for one thread. The only place that sees libcurl. Keys need no escaping. */
#pragma once

#include "base/json.h"

enum { BUCKET_AT_ONCE = 16, BUCKET_HASH_SIZE = 65 };

typedef struct bucket_settings bucket_settings;
typedef struct bucket bucket;

/* From the environment. Call it before there is another thread. They last until the exit. */
bucket_settings *bucket_settings_read(error *err);
/* Puts all later keys beneath that folder. */
void bucket_settings_enter(bucket_settings *settings, const char *folder);
const char *bucket_settings_host(const bucket_settings *settings);

#define AUTO_BUCKET AUTO(bucket_release)
bucket *bucket_new(const bucket_settings *settings);
void bucket_release(bucket **b);

typedef struct {
    char *key;
    buffer bytes; /* to put, or that were got */
} bucket_object;

/* Frees what each holds. */
void bucket_objects_clear(bucket_object *objects, size_t count);

/* Each works on up to BUCKET_AT_ONCE at the same time. A missing one is ERR_NOT_FOUND. */
MUST_CHECK bool bucket_put(bucket *b, bucket_object *objects, size_t count, error *err);
MUST_CHECK bool bucket_get(bucket *b, bucket_object *objects, size_t count, error *err);
MUST_CHECK bool bucket_delete(bucket *b, bucket_object *objects, size_t count, error *err);

/* The names of all that is in a folder, as a new array. */
json_t *bucket_list(bucket *b, const char *folder, error *err);

/* Tries each of those. */
MUST_CHECK bool bucket_check(bucket *b, error *err);

/* SHA-256, in hex. */
char *bucket_hash(span bytes, char hex[BUCKET_HASH_SIZE]);
