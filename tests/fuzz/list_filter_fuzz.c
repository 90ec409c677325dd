/* The filters of a list of sandboxes. The first byte picks one, and the rest is its value. */
#include "base/alloc.h"
#include "base/json.h"
#include "server/api/control/filter.h"

#include <assert.h>

static void check(const filter *f, const char *name, size_t size)
{
    assert((f->states != 0) == (strcmp(name, "state") == 0));
    /* The years 0 to 9999, in any time zone. */
    assert(f->started_after_us > INT64_C(-63000000000000000) &&
           f->started_after_us < INT64_C(254000000000000000));
    const char *key;
    json_t *value;
    json_object_foreach (f->metadata, key, value)
        assert(json_is_string(value) && strlen(key) + json_string_length(value) < size);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const char *const filters[][2] = {
        {"state", ""},
        {"state", "paused,"},
        {"metadata", ""},
        {"order", ""},
        {"template", ""},
        {"startedAfter", ""},
        {"startedAfter", "2026-01-31T12:00:00"},
    };
    if (size == 0)
        return 0;
    const char *const *chosen = filters[data[0] % ARRAY_LEN(filters)];
    AUTO_FREE char *rest = xstrndup((const char *)data + 1, size - 1);
    AUTO_FREE char *value = xasprintf("%s%s", chosen[1], rest);
    AUTO(filter_release) filter f = {0};
    error err = {0};
    if (filter_parse(&f, (http_field[]){{chosen[0], value}, {0}}, &err))
        check(&f, chosen[0], size);
    else
        assert(err.code == ERR_INVALID);
    return 0;
}
