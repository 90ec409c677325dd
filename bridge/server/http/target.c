/* The path is split before it is decoded, so an encoded "/" stays inside its segment. */
#include "server/http/target.h"

#include "base/alloc.h"
#include "base/buffer.h"

#include <assert.h>
#include <microhttpd.h>

static size_t count_pieces(const char *text, char separator)
{
    size_t count = 1;
    for (; *text; text++)
        count += *text == separator;
    return count;
}

size_t target_unescape(char *text)
{
    return MHD_http_unescape(text);
}

static void split_path(target *t, char *path)
{
    t->segments = xalloc((count_pieces(path, '/') + 1) * sizeof *t->segments);
    size_t count = 0;
    for (char *segment; (segment = strsep(&path, "/"));) {
        if (target_unescape(segment) > 0)
            t->segments[count++] = segment;
    }
}

char *target_decode_form(char *text)
{
    for (char *plus = text; (plus = strchr(plus, '+'));)
        *plus = ' ';
    target_unescape(text);
    return text;
}

static void split_query(target *t, char *query)
{
    t->queries = xalloc((count_pieces(query ? query : "", '&') + 1) * sizeof *t->queries);
    size_t count = 0;
    for (char *value; (value = strsep(&query, "&"));) {
        char *name = strsep(&value, "=");
        if (*name)
            t->queries[count++] =
                (http_field){target_decode_form(name), value ? target_decode_form(value) : ""};
    }
}

bool target_parse(target *t, const char *text, error *err)
{
    /* Three copies: the whole, the path alone, and one that is cut up and decoded in place. */
    size_t size = strlen(text) + 1;
    *t = (target){.storage = xalloc(3 * size)};
    t->whole = memcpy(t->storage, text, size);
    t->path = memcpy(t->storage + size, text, strcspn(text, "?"));
    char *query = memcpy(t->storage + 2 * size, text, size);
    split_path(t, strsep(&query, "?"));
    split_query(t, query);

    if (text[0] != '/')
        return error_set(err, ERR_INVALID, "the request target must be a path that starts with /");
    if (strstr(text, "%00"))
        return error_set(err, ERR_INVALID, "the URL encodes a NUL character (%%00)");
    return true;
}

void target_release(target *t)
{
    free(t->segments);
    free(t->queries);
    free(t->rest);
    free(t->storage);
    *t = (target){0};
}

static void capture(target *t, span name, const char *value)
{
    assert(t->param_count < TARGET_MAX_PARAMS);
    t->params[t->param_count].name = name;
    t->params[t->param_count++].value = value;
}

static void capture_rest(target *t, span name, const char **segments)
{
    buffer joined = {0};
    for (const char **segment = segments; *segment; segment++)
        buffer_printf(&joined, "%s%s", segment == segments ? "" : "/", *segment);
    free(t->rest);
    t->rest = buffer_take_string(&joined);
    capture(t, name, t->rest);
}

/* With `keep`, also stores what the pattern's parameters take. */
static bool walk(target *t, const char *pattern, bool keep)
{
    const char **segment = t->segments;
    for (; *(pattern += strspn(pattern, "/")); segment++) {
        span wanted = {pattern, strcspn(pattern, "/")};
        pattern += wanted.len;
        if (!*segment || (wanted.data[0] != '{' && !span_is(wanted, *segment)))
            return false;
        if (wanted.data[0] != '{')
            continue;
        span name = {wanted.data + 1, strcspn(wanted.data + 1, ".}")};
        bool takes_rest = name.data[name.len] == '.';
        if (keep && takes_rest)
            capture_rest(t, name, segment);
        else if (keep)
            capture(t, name, *segment);
        if (takes_rest)
            return true;
    }
    return !*segment;
}

bool target_match(target *t, const char *pattern)
{
    if (!walk(t, pattern, false))
        return false;
    t->param_count = 0;
    return walk(t, pattern, true);
}

const char *target_param(const target *t, const char *name)
{
    for (size_t i = 0; i < t->param_count; i++) {
        if (span_is(t->params[i].name, name))
            return t->params[i].value;
    }
    return NULL;
}
