#include "cluster/bucket.h"

#include "base/alloc.h"
#include "base/id.h"
#include "cluster/listing.h"
#include "protocol/cluster.h"

#include <curl/curl.h>
#include <nettle/sha2.h>
#include <sodium.h>
#include <sys/param.h>

#define KEY_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-/"

enum { MAX_OBJECT_BYTES = 256 * MIB, TRIES = 3, RETRY_US = 200 * 1000, SILENCE_S = 10 };

struct bucket_settings {
    char *host;
    char *url;    /* of the bucket itself */
    char *prefix; /* empty, or ends with a slash */
    char *signing;
    const char *key_id, *secret, *session_token;
};

struct bucket {
    const bucket_settings *settings;
    CURLM *transfers; /* which also keeps the connections */
};

typedef struct {
    CURL *handle;
    struct curl_slist *headers;
    buffer answer;
    bool is_done;
} transfer;

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static bool read_url(bucket_settings *settings, const char *url)
{
    CURLU *parts = curl_url();
    bool is_url = curl_url_set(parts, CURLUPART_URL, url, 0) == CURLUE_OK &&
                  curl_url_get(parts, CURLUPART_HOST, &settings->host, 0) == CURLUE_OK;
    curl_url_cleanup(parts);
    bool is_http =
        span_starts_with(span_of(url), "http://") || span_starts_with(span_of(url), "https://");
    const char *path = is_url && is_http ? strchr(strstr(url, "//") + 2, '/') : NULL;
    if (!path || path[strspn(path, KEY_CHARACTERS)] || !path[1] || strstr(path, "//"))
        return false;
    const char *folder = strchrnul(path + 1, '/');
    settings->url = xstrndup(url, (size_t)(folder - url));
    folder += *folder == '/';
    settings->prefix = xasprintf("%s%s", folder, *folder && url[strlen(url) - 1] != '/' ? "/" : "");
    return true;
}

bucket_settings *bucket_settings_read(error *err)
{
    static bucket_settings settings;
    curl_global_init(CURL_GLOBAL_DEFAULT);
    settings.signing = xasprintf("aws:amz:%s:s3", variable("AWS_REGION") ?: "us-east-1");
    settings.key_id = variable("AWS_ACCESS_KEY_ID");
    settings.secret = variable("AWS_SECRET_ACCESS_KEY");
    settings.session_token = variable("AWS_SESSION_TOKEN");
    if (!read_url(&settings, variable(CLUSTER_BUCKET_VARIABLE) ?: ""))
        error_format(err, ERR_INVALID,
                     "set " CLUSTER_BUCKET_VARIABLE " to https://HOST/BUCKET, or a folder in it");
    else if (!settings.key_id || !settings.secret)
        error_format(err, ERR_INVALID, "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY");
    else
        return &settings;
    return NULL;
}

void bucket_settings_enter(bucket_settings *settings, const char *folder)
{
    free(TAKE_VALUE(settings->prefix, xasprintf("%s%s/", settings->prefix, folder)));
}

const char *bucket_settings_host(const bucket_settings *settings)
{
    return settings->host;
}

bucket *bucket_new(const bucket_settings *settings)
{
    bucket *b = xalloc(sizeof *b);
    *b = (bucket){settings, curl_multi_init()};
    if (!b->transfers)
        abort();
    return b;
}

void bucket_release(bucket **b)
{
    if (*b)
        curl_multi_cleanup((*b)->transfers);
    free(TAKE(*b));
}

void bucket_objects_clear(bucket_object *objects, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        free(TAKE(objects[i].key));
        buffer_release(&objects[i].bytes);
    }
}

char *bucket_hash(span bytes, char hex[BUCKET_HASH_SIZE])
{
    struct sha256_ctx state;
    uint8_t digest[SHA256_DIGEST_SIZE];
    sha256_init(&state);
    sha256_update(&state, bytes.len, (const uint8_t *)bytes.data);
    sha256_digest(&state, sizeof digest, digest);
    return sodium_bin2hex(hex, BUCKET_HASH_SIZE, digest, sizeof digest);
}

static size_t collect(char *bytes, size_t size, size_t count, void *data)
{
    buffer *answer = data;
    if (answer->len + size * count > MAX_OBJECT_BYTES)
        return 0;
    buffer_append(answer, bytes, size * count);
    return size * count;
}

static void add_header(transfer *t, const char *name, const char *value)
{
    AUTO_FREE char *line = xasprintf("%s: %s", name, value);
    t->headers = curl_slist_append(t->headers, line);
}

/* A key that starts with "?" is a query of the bucket itself. */
static void begin(bucket *b, transfer *t, const char *method, const bucket_object *object)
{
    const bucket_settings *settings = b->settings;
    AUTO_FREE char *url = *object->key == '?'
                              ? xasprintf("%s%s", settings->url, object->key)
                              : xasprintf("%s/%s%s", settings->url, settings->prefix, object->key);
    span body = buffer_span(&object->bytes);
    char hash[BUCKET_HASH_SIZE];
    add_header(t, "x-amz-content-sha256", bucket_hash(body, hash));
    if (settings->session_token)
        add_header(t, "x-amz-security-token", settings->session_token);
    CURL *handle = t->handle = curl_easy_init();
    if (strcmp(method, "PUT") == 0) {
        add_header(t, "Content-Type", "application/octet-stream");
        curl_easy_setopt(handle, CURLOPT_POSTFIELDSIZE_LARGE, (curl_off_t)body.len);
        curl_easy_setopt(handle, CURLOPT_POSTFIELDS, body.data);
    }
    curl_easy_setopt(handle, CURLOPT_CUSTOMREQUEST, method);
    curl_easy_setopt(handle, CURLOPT_URL, url);
    curl_easy_setopt(handle, CURLOPT_HTTPHEADER, t->headers);
    curl_easy_setopt(handle, CURLOPT_AWS_SIGV4, settings->signing);
    curl_easy_setopt(handle, CURLOPT_USERNAME, settings->key_id);
    curl_easy_setopt(handle, CURLOPT_PASSWORD, settings->secret);
    curl_easy_setopt(handle, CURLOPT_WRITEFUNCTION, collect);
    curl_easy_setopt(handle, CURLOPT_WRITEDATA, &t->answer);
    curl_easy_setopt(handle, CURLOPT_PRIVATE, t);
    curl_easy_setopt(handle, CURLOPT_NOSIGNAL, 1L);
    curl_easy_setopt(handle, CURLOPT_CONNECTTIMEOUT, (long)SILENCE_S);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_LIMIT, 1L);
    curl_easy_setopt(handle, CURLOPT_LOW_SPEED_TIME, (long)SILENCE_S);
    if (variable("AWS_CA_BUNDLE"))
        curl_easy_setopt(handle, CURLOPT_CAINFO, variable("AWS_CA_BUNDLE"));
    curl_multi_add_handle(b->transfers, handle);
}

static bool judge(const transfer *t, CURLcode outcome, const char *method, error *err)
{
    long status = 0;
    curl_easy_getinfo(t->handle, CURLINFO_RESPONSE_CODE, &status);
    span xml = buffer_span(&t->answer);
    span code = SPAN("");
    if (outcome != CURLE_OK)
        return error_set(err, outcome == CURLE_OPERATION_TIMEDOUT ? ERR_TIMEOUT : ERR_OUTAGE,
                         "the bucket cannot be reached (%s); try again shortly",
                         curl_easy_strerror(outcome));
    if (status / 100 == 2)
        return true;
    listing_next(&xml, "Code", &code);
    if (status >= 500 || status == 429)
        return error_set(err, ERR_OUTAGE, "the bucket is failing (%ld %.*s); try again shortly",
                         status, SPAN_ARGS(span_head(code, 100)));
    bool is_missing = span_is(code, "NoSuchKey");
    return (is_missing && strcmp(method, "DELETE") == 0) ||
           error_set(err, is_missing ? ERR_NOT_FOUND : ERR_INTERNAL,
                     "the bucket refused a %s with %ld %.*s", method, status,
                     SPAN_ARGS(span_head(code, 100)));
}

/* Leaves the last failure in *failure. */
static void await_all(bucket *b, const char *method, error *failure)
{
    int running;
    while (curl_multi_perform(b->transfers, &running) == CURLM_OK && running > 0)
        curl_multi_poll(b->transfers, NULL, 0, 1000, NULL);
    for (const CURLMsg *news; (news = curl_multi_info_read(b->transfers, &running));) {
        transfer *t;
        curl_easy_getinfo(news->easy_handle, CURLINFO_PRIVATE, (char **)&t);
        t->is_done = judge(t, news->data.result, method, failure);
    }
}

/* Gives the number of those that are done. */
static size_t attempt(bucket *b, const char *method, bucket_object *objects, transfer *transfers,
                      size_t count, error *failure)
{
    for (size_t i = 0; i < count; i++) {
        if (!transfers[i].is_done)
            begin(b, &transfers[i], method, &objects[i]);
    }
    await_all(b, method, failure);
    size_t done = 0;
    for (size_t i = 0; i < count; i++) {
        transfer *t = &transfers[i];
        done += t->is_done;
        if (!t->handle)
            continue;
        curl_multi_remove_handle(b->transfers, t->handle);
        curl_easy_cleanup(TAKE(t->handle));
        curl_slist_free_all(TAKE(t->headers));
        if (t->is_done && strcmp(method, "GET") == 0)
            objects[i].bytes = TAKE_VALUE(t->answer, (buffer){0});
        buffer_release(&t->answer);
    }
    return done;
}

/* What failed at once is tried again. A silence has taken long enough already. */
static bool perform(bucket *b, const char *method, bucket_object *objects, size_t count, error *err)
{
    transfer transfers[BUCKET_AT_ONCE] = {0};
    error failure = {ERR_OUTAGE, "the bucket cannot be reached; try again shortly"};
    for (unsigned tries = 0; tries < TRIES && failure.code == ERR_OUTAGE; tries++) {
        usleep(tries * RETRY_US);
        if (attempt(b, method, objects, transfers, count, &failure) == count)
            return true;
    }
    return error_set(err, failure.code == ERR_TIMEOUT ? ERR_OUTAGE : failure.code, "%s",
                     failure.message);
}

bool bucket_put(bucket *b, bucket_object *objects, size_t count, error *err)
{
    return perform(b, "PUT", objects, count, err);
}

bool bucket_get(bucket *b, bucket_object *objects, size_t count, error *err)
{
    return perform(b, "GET", objects, count, err);
}

bool bucket_delete(bucket *b, bucket_object *objects, size_t count, error *err)
{
    return perform(b, "DELETE", objects, count, err);
}

static void object_release(bucket_object *object)
{
    bucket_objects_clear(object, 1);
}

/* Some versions of libcurl sign a query as it is written, so this one is sorted and escaped. */
static char *listing_query(const char *prefix, const char *after)
{
    char *escaped_prefix = curl_easy_escape(NULL, prefix, 0);
    char *escaped_after = curl_easy_escape(NULL, after, 0);
    char *query = xasprintf("?list-type=2&prefix=%s&start-after=%s%s", escaped_prefix,
                            escaped_prefix, escaped_after);
    curl_free(escaped_prefix);
    curl_free(escaped_after);
    return query;
}

json_t *bucket_list(bucket *b, const char *folder, error *err)
{
    AUTO_FREE char *prefix = xasprintf("%s%s/", b->settings->prefix, folder);
    AUTO_JSON json_t *names = json_array();
    for (;;) {
        size_t count = json_array_size(names);
        const char *last = count > 0 ? json_string_value(json_array_get(names, count - 1)) : "";
        AUTO(object_release) bucket_object page = {.key = listing_query(prefix, last)};
        if (!bucket_get(b, &page, 1, err))
            return NULL;
        span text;
        for (span xml = buffer_span(&page.bytes); listing_next(&xml, "Key", &text);) {
            AUTO_FREE char *key = xstrndup(text.data, text.len);
            if (span_starts_with(span_of(key), prefix) && !key[strspn(key, KEY_CHARACTERS)] &&
                strcmp(key + strlen(prefix), last) > 0)
                json_array_append_new(names, json_string(key + strlen(prefix)));
        }
        span xml = buffer_span(&page.bytes);
        if (json_array_size(names) == count || !listing_next(&xml, "IsTruncated", &text) ||
            !span_is(text, "true"))
            return TAKE(names);
    }
}

static bool check_listed(bucket *b, const char *folder, size_t expected, error *err)
{
    AUTO_JSON json_t *names = bucket_list(b, folder, err);
    return names &&
           (json_array_size(names) == expected ||
            error_set(err, ERR_UNSUPPORTED, "the bucket's listings lag behind its content"));
}

bool bucket_check(bucket *b, error *err)
{
    char name[33];
    AUTO_FREE char *folder = xasprintf("checks/%s", id_random_hex(name, sizeof name));
    AUTO(object_release) bucket_object object = {.key = xasprintf("%s/object", folder)};
    buffer_add_text(&object.bytes, name);
    if (!bucket_put(b, &object, 1, err))
        return false;
    buffer_release(&object.bytes);
    if (!bucket_get(b, &object, 1, err))
        return false;
    if (!span_is(buffer_span(&object.bytes), name))
        return error_set(err, ERR_UNSUPPORTED, "the bucket did not give back what was put in it");
    buffer_release(&object.bytes);
    return check_listed(b, folder, 1, err) && bucket_delete(b, &object, 1, err) &&
           check_listed(b, folder, 0, err);
}
