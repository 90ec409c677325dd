#include "base/json.h"

#include "base/number.h"
#include "base/utf8.h"

#include <inttypes.h>

/* Every value but the outermost is announced by a comma or an opening bracket. Text that is not
 * JSON is counted just as well up to the place where the parser gives up. */
static bool has_too_many_values(span text)
{
    if (text.len <= JSON_MAX_VALUES)
        return false;
    size_t count = 0;
    bool in_string = false;
    for (size_t i = 0; i < text.len && count <= JSON_MAX_VALUES; i++) {
        char byte = text.data[i];
        if (byte == '"')
            in_string = !in_string;
        else if (in_string)
            i += byte == '\\';
        else
            count += byte == ',' || byte == '[' || byte == '{';
    }
    return count > JSON_MAX_VALUES;
}

json_t *json_parse(span text, error *err)
{
    if (has_too_many_values(text)) {
        error_set(err, ERR_TOO_LARGE, "the JSON is past the limit of %d values", JSON_MAX_VALUES);
        return NULL;
    }
    text = utf8_skip_bom(text);
    json_error_t fault;
    json_t *value =
        json_loadb(text.data ? text.data : "", text.len, JSON_ALLOW_NUL | JSON_DECODE_ANY, &fault);
    if (!value)
        error_set(err, ERR_INVALID, "malformed JSON at line %d, column %d: %s", fault.line,
                  fault.column, fault.text);
    return value;
}

json_t *json_parse_object(span text, error *err)
{
    AUTO_JSON json_t *value = json_parse(text, err);
    if (value && !json_is_object(value)) {
        error_set(err, ERR_INVALID, "the JSON must be an object");
        return NULL;
    }
    return TAKE(value);
}

static int append_piece(const char *piece, size_t len, void *out)
{
    buffer_append(out, piece, len);
    return 0;
}

void json_write(buffer *out, const json_t *value)
{
    json_dump_callback(value, append_piece, out,
                       JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY);
}

json_t *json_from_text(span text)
{
    AUTO_BUFFER buffer repaired = {0};
    utf8_repair(&repaired, text);
    return json_stringn_nocheck(buffer_span(&repaired).data, repaired.len);
}

const char *json_get_string(const json_t *object, const char *key)
{
    return json_string_value(json_object_get(object, key));
}

bool json_whole_number(const json_t *value, int64_t *out)
{
    if (!json_is_integer(value))
        return json_is_real(value) && number_from_real(json_real_value(value), out);
    *out = json_integer_value(value);
    return true;
}

int64_t json_get_integer(const json_t *object, const char *key, int64_t fallback)
{
    int64_t number;
    return json_whole_number(json_object_get(object, key), &number) ? number : fallback;
}

static json_t *given(const json_t *object, const char *key)
{
    json_t *value = json_object_get(object, key);
    return json_is_null(value) ? NULL : value;
}

static bool is_c_string(const json_t *value)
{
    return json_is_string(value) && strlen(json_string_value(value)) == json_string_length(value);
}

bool json_field_string(const json_t *object, const char *key, const char **out, error *err)
{
    const json_t *value = given(object, key);
    if (!value)
        return true;
    if (!is_c_string(value))
        return error_set(err, ERR_INVALID, "%s must be a string without NUL", key);
    *out = json_string_value(value);
    return true;
}

bool json_field_bool(const json_t *object, const char *key, bool *out, error *err)
{
    const json_t *value = given(object, key);
    if (!value)
        return true;
    if (!json_is_boolean(value))
        return error_set(err, ERR_INVALID, "%s must be true or false", key);
    *out = json_is_true(value);
    return true;
}

bool json_field_integer(const json_t *object, const char *key, int64_t min, int64_t max,
                        int64_t *out, error *err)
{
    const json_t *value = given(object, key);
    if (!value)
        return true;
    int64_t number;
    if (!json_whole_number(value, &number) || number < min || number > max)
        return error_set(err, ERR_INVALID, "%s must be a whole number from %" PRId64 " to %" PRId64,
                         key, min, max);
    *out = number;
    return true;
}

bool json_field_string_map(const json_t *object, const char *key, json_t **out, error *err)
{
    json_t *map = given(object, key);
    if (!map)
        return true;
    if (!json_is_object(map))
        return error_set(err, ERR_INVALID, "%s must be an object of strings", key);
    const char *name;
    json_t *value;
    json_object_foreach (map, name, value) {
        if (!is_c_string(value))
            return error_set(err, ERR_INVALID, "%s.%s must be a string without NUL", key, name);
    }
    *out = map;
    return true;
}

bool json_field_env(const json_t *object, const char *key, json_t **out, error *err)
{
    const char *name;
    size_t len;
    const json_t *value;
    json_object_keylen_foreach (given(object, key), name, len, value) {
        if (len == 0 || strcspn(name, "=") != len)
            return error_set(err, ERR_INVALID, "%s: '%.100s' cannot be a variable's name", key,
                             name);
    }
    return json_field_string_map(object, key, out, err);
}

bool json_field_string_list(const json_t *object, const char *key, json_t **out, error *err)
{
    json_t *list = given(object, key);
    if (!list)
        return true;
    if (!json_is_array(list))
        return error_set(err, ERR_INVALID, "%s must be an array of strings", key);
    for (size_t i = 0; i < json_array_size(list); i++) {
        if (!is_c_string(json_array_get(list, i)))
            return error_set(err, ERR_INVALID, "%s[%zu] must be a string without NUL", key, i);
    }
    *out = list;
    return true;
}
