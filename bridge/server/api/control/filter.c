#include "server/api/control/filter.h"

#include "base/alloc.h"
#include "server/http/target.h"
#include "server/sandboxes/sandbox.h"

#include <math.h>
#include <time.h>

static bool add_states(filter *f, const char *list, error *err)
{
    AUTO_FREE char *copy = xstrdup(list);
    for (char *rest = copy, *name; (name = strsep(&rest, ","));) {
        if (strcmp(name, "running") == 0)
            f->states |= 1 << SANDBOX_RUNNING;
        else if (strcmp(name, "paused") == 0)
            f->states |= 1 << SANDBOX_PAUSED | 1 << SANDBOX_HIBERNATED;
        else if (strcmp(name, "hibernated") == 0)
            f->states |= 1 << SANDBOX_HIBERNATED;
        else
            return error_set(err, ERR_INVALID, "state must be running, paused or hibernated");
    }
    return true;
}

/* The SDKs percent-encode each key and value, and then encode the pairs as a form. */
static bool add_pair(filter *f, char *key, char *value)
{
    size_t key_len = target_unescape(target_decode_form(key));
    size_t value_len = target_unescape(target_decode_form(value));
    return json_object_setn_new(f->metadata, key, key_len, json_stringn(value, value_len)) == 0;
}

static bool add_metadata(filter *f, const char *form, error *err)
{
    if (strstr(form, "%00"))
        return error_set(err, ERR_INVALID, "metadata encodes a NUL character (%%00)");
    AUTO_FREE char *copy = xstrdup(form);
    for (char *rest = *copy ? copy : NULL, *value; (value = strsep(&rest, "&"));) {
        char *key = strsep(&value, "=");
        if (!value || !add_pair(f, key, value))
            return error_set(err, ERR_INVALID, "metadata must be KEY=VALUE&..., in UTF-8");
    }
    return true;
}

static bool set_started_after(filter *f, const char *text, error *err)
{
    struct tm fields = {0};
    char *rest = strptime(text, "%Y-%m-%dT%H:%M:%S", &fields);
    double fraction = rest && *rest == '.' ? strtod(rest, &rest) : 0;
    rest = rest && fraction < 1 ? strptime(rest, "%z", &fields) : NULL;
    if (!rest || *rest)
        return error_set(err, ERR_INVALID, "startedAfter must be like 2026-01-31T12:00:00Z");
    int64_t offset_s = fields.tm_gmtoff;
    f->started_after_us = (timegm(&fields) - offset_s) * 1000000 + llround(fraction * 1e6);
    return true;
}

static bool add_to_filter(filter *f, const http_field *query, error *err)
{
    span name = span_of(query->name);
    if (span_is(name, "state"))
        return add_states(f, query->value, err);
    if (span_is(name, "metadata"))
        return add_metadata(f, query->value, err);
    if (span_is(name, "startedAfter"))
        return set_started_after(f, query->value, err);
    if (span_is(name, "order")) {
        f->ascending = strcmp(query->value, "asc") == 0;
        return f->ascending || strcmp(query->value, "desc") == 0 ||
               error_set(err, ERR_INVALID, "order must be asc or desc");
    }
    if (span_is(name, "template")) {
        f->origin = query->value;
        return true;
    }
    return span_is(name, "limit") || span_is(name, "nextToken") ||
           error_set(err, ERR_UNSUPPORTED, "the filter %.100s is not supported", query->name);
}

bool filter_parse(filter *f, const http_field *queries, error *err)
{
    *f = (filter){.metadata = json_object()};
    for (const http_field *query = queries; query->name; query++) {
        if (!add_to_filter(f, query, err))
            return false;
    }
    return true;
}

void filter_release(filter *f)
{
    json_decref(f->metadata);
}
