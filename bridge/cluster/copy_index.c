#include "cluster/copy_index.h"

#include "base/alloc.h"
#include "base/id.h"

#define FIRST_LINE "cellbridge copy 1\n"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyz0123456789._-"

enum { GENERATION_LEN = 8, RUN_LEN = 16, HASH_LEN = 64 };

copy_index copy_index_empty(void)
{
    return (copy_index){json_array(), json_array()};
}

void copy_index_release(copy_index *index)
{
    json_decref(TAKE(index->keys));
    json_decref(TAKE(index->contents));
}

void copy_index_write(const copy_index *index, buffer *out)
{
    buffer_add_text(out, FIRST_LINE);
    for (size_t i = 0; i < json_array_size(index->keys); i++)
        buffer_printf(out, "%s %s\n", json_string_value(json_array_get(index->contents, i)),
                      json_string_value(json_array_get(index->keys, i)));
}

/* These two give what follows, or NULL. */
static const char *after_name(const char *text, char end)
{
    size_t len = text && *text != '.' ? strspn(text, NAME_CHARACTERS) : 0;
    return len > 0 && text[len] == end ? text + len + (end != '\0') : NULL;
}

static const char *after_digits(const char *text, size_t len, char end)
{
    AUTO_FREE char *digits = text ? xstrndup(text, strnlen(text, len)) : NULL;
    return digits && id_is_hex(digits, len) && text[len] == end ? text + len + 1 : NULL;
}

bool copy_is_holder(const char *text)
{
    return after_name(after_name(text, '/'), '\0') != NULL;
}

bool copy_is_key(const char *text)
{
    const char *name = after_name(after_name(text, '/'), '/');
    const char *hash = after_digits(after_digits(name, GENERATION_LEN, '-'), RUN_LEN, '-');
    return id_is_hex(hash, HASH_LEN);
}

bool copy_index_parse(span text, copy_index *index, error *err)
{
    if (!span_starts_with(text, FIRST_LINE))
        return error_set(err, ERR_UNSUPPORTED, "a copy in the bucket is not in format 1");
    for (span rest = span_after(text, strlen(FIRST_LINE)); rest.len > 0;) {
        const char *end = memchr(rest.data, '\n', rest.len);
        size_t len = end ? (size_t)(end - rest.data) : 0;
        AUTO_FREE char *line = xstrndup(rest.data, len);
        const char *key = after_digits(line, HASH_LEN, ' ');
        if (!copy_is_key(key))
            return error_set(err, ERR_INTERNAL, "the index of a copy in the bucket is damaged");
        json_array_append_new(index->contents, json_stringn(line, HASH_LEN));
        json_array_append_new(index->keys, json_string(key));
        rest = span_after(rest, len + 1);
    }
    return true;
}

uint32_t copy_generation(const char *key)
{
    return (uint32_t)strtoul(basename(key), NULL, 16);
}

const char *copy_hash(const char *key)
{
    return strrchr(key, '-') + 1;
}
