#include "base/string_list.h"

#include "base/alloc.h"
#include "base/json.h"

static const char *text_of(const json_t *value)
{
    return json_is_string(value) ? json_string_value(value) : "";
}

char **string_list_from_array(const json_t *array)
{
    char **list = xalloc((json_array_size(array) + 1) * sizeof *list);
    for (size_t i = 0; i < json_array_size(array); i++)
        list[i] = xstrdup(text_of(json_array_get(array, i)));
    return list;
}

char **string_list_from_env(const json_t *object)
{
    char **list = xalloc((json_object_size(object) + 1) * sizeof *list);
    size_t count = 0;
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)object, name, value)
        list[count++] = xasprintf("%s=%s", name, text_of(value));
    return list;
}

json_t *string_list_parse_env(span entries)
{
    json_t *env = json_object();
    for (const char *end; (end = memchr(entries.data, '\0', entries.len));) {
        const char *entry = entries.data;
        const char *equals = strchr(entry, '=');
        if (equals && equals > entry)
            json_object_setn_new(env, entry, (size_t)(equals - entry),
                                 json_from_text(span_of(equals + 1)));
        entries = span_after(entries, (size_t)(end - entry) + 1);
    }
    return env;
}

void string_list_release(char ***list)
{
    for (char **entry = *list; entry && *entry; entry++)
        free(*entry);
    free(TAKE(*list));
}
