/* Recursive descent over libyaml's events. Each read_ function starts on the first event of its
 * value and stops on the last. */
#include "builder/yaml_schema.h"

#include "base/alloc.h"
#include "base/json.h"
#include "base/number.h"

#include <stdarg.h>
#include <strings.h>
#include <yaml.h>

typedef struct {
    yaml_parser_t parser;
    yaml_event_t event;
    span text;
    const char *file_name;
    json_t *lines;
    error *err;
} reader;

static json_t *read_section(reader *r, const yaml_field *fields, const char *path);

static size_t current_line(const reader *r)
{
    return r->event.start_mark.line + 1;
}

/* Returns NULL, for the convenience of those who were reading a value. */
PRINTF_LIKE(2) static json_t *refuse(reader *r, const char *format, ...)
{
    char cause[ERROR_MESSAGE_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(cause, sizeof cause, format, arguments);
    va_end(arguments);
    error_format(r->err, ERR_INVALID, "%s:%zu: %s", r->file_name, current_line(r), cause);
    return NULL;
}

static bool report_syntax(reader *r)
{
    const yaml_parser_t *parser = &r->parser;
    size_t line = parser->problem_mark.line + 1;
    /* For bytes that are not text, libyaml gives only an offset. */
    if (parser->error == YAML_READER_ERROR)
        for (size_t i = 0; i < parser->problem_offset && i < r->text.len; i++)
            line += r->text.data[i] == '\n';
    if (!parser->context)
        return error_set(r->err, ERR_INVALID, "%s:%zu: %s", r->file_name, line, parser->problem);
    return error_set(r->err, ERR_INVALID, "%s:%zu: %s (%s, from line %zu)", r->file_name, line,
                     parser->problem, parser->context, parser->context_mark.line + 1);
}

static bool advance(reader *r)
{
    yaml_event_delete(&r->event);
    if (!yaml_parser_parse(&r->parser, &r->event))
        return report_syntax(r);
    return r->event.type != YAML_ALIAS_EVENT || refuse(r, "aliases (*name) are not supported");
}

static const char *scalar(const reader *r)
{
    return r->event.type == YAML_SCALAR_EVENT ? (const char *)r->event.data.scalar.value : NULL;
}

static bool is_empty(const reader *r)
{
    const char *text = scalar(r);
    return text && r->event.data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (!*text || strcmp(text, "~") == 0 || strcmp(text, "null") == 0);
}

static json_t *read_text(reader *r, text_check *check, const char *path)
{
    const char *text = scalar(r);
    if (!text)
        return refuse(r, "%s: expected text, not a list or a mapping", *path ? path : "a key");
    json_t *value = strlen(text) == r->event.data.scalar.length ? json_string(text) : NULL;
    if (!value)
        return refuse(r, "%s: holds a NUL or is not UTF-8", *path ? path : "a key");
    const char *problem = check ? check(text) : NULL;
    if (!problem)
        return value;
    json_decref(value);
    return refuse(r, "%s: '%.100s' %s", path, text, problem);
}

/* Reads a key or a list's item, and notes its line. Returns its path. */
static char *read_name(reader *r, text_check *check, const char *path, json_t **name)
{
    *name = read_text(r, check, path);
    if (!*name)
        return NULL;
    char *inner = xasprintf("%s%s%s", path, *path ? "." : "", scalar(r));
    json_object_set_new(r->lines, inner, json_integer((json_int_t)current_line(r)));
    return inner;
}

static json_t *read_flag(reader *r, const char *path)
{
    const char *text = scalar(r);
    if (!text || (strcasecmp(text, "true") != 0 && strcasecmp(text, "false") != 0))
        return refuse(r, "%s: expected true or false", path);
    return json_boolean(strcasecmp(text, "true") == 0);
}

static json_t *read_count(reader *r, const char *path)
{
    int64_t count;
    if (!scalar(r) || !number_parse(scalar(r), 1, INT32_MAX, &count))
        return refuse(r, "%s: expected a whole number from 1 to %d", path, INT32_MAX);
    return json_integer(count);
}

static json_t *read_list(reader *r, text_check *check, const char *path)
{
    if (r->event.type != YAML_SEQUENCE_START_EVENT)
        return refuse(r, "%s: expected a list, such as [first, second]", path);
    AUTO_JSON json_t *list = json_array();
    while (advance(r)) {
        if (r->event.type == YAML_SEQUENCE_END_EVENT)
            return TAKE(list);
        json_t *item;
        AUTO_FREE char *inner = read_name(r, check, path, &item);
        if (!inner)
            break;
        json_array_append_new(list, item);
    }
    return NULL;
}

/* Reads the value after a key, starting on that key. json_null() stands for "left empty". */
typedef json_t *entry_reader(reader *r, const yaml_field *field, const char *path);

static json_t *read_mapping(reader *r, const yaml_field *field, entry_reader *read_entry,
                            const char *path)
{
    if (r->event.type != YAML_MAPPING_START_EVENT)
        return refuse(r, "%s%sexpected lines of the form `key: value`", path, *path ? ": " : "");
    AUTO_JSON json_t *mapping = json_object();
    AUTO_JSON json_t *seen = json_object();
    while (advance(r)) {
        if (r->event.type == YAML_MAPPING_END_EVENT)
            return TAKE(mapping);
        AUTO_JSON json_t *name = NULL;
        AUTO_FREE char *inner = read_name(r, field->check_key, path, &name);
        if (!inner)
            break;
        const char *key = json_string_value(name);
        if (json_object_get(seen, key))
            return refuse(r, "%.100s is given twice", inner);
        json_object_set_new(seen, key, json_true());
        json_t *value = read_entry(r, field, inner);
        if (!value)
            break;
        if (!json_is_null(value))
            json_object_set_new(mapping, key, value);
    }
    return NULL;
}

static json_t *read_map_entry(reader *r, const yaml_field *field, const char *path)
{
    return advance(r) ? read_text(r, field->check, path) : NULL;
}

static json_t *read_named_section(reader *r, const yaml_field *field, const char *path)
{
    if (!advance(r))
        return NULL;
    return is_empty(r) ? json_object() : read_section(r, field->fields, path);
}

static json_t *read_sections(reader *r, const yaml_field *field, const char *path)
{
    if (r->event.type != YAML_SEQUENCE_START_EVENT)
        return read_mapping(r, field, read_named_section, path);
    AUTO_JSON json_t *names = read_list(r, field->check_key, path);
    json_t *sections = names ? json_object() : NULL;
    for (size_t i = 0; i < json_array_size(names); i++)
        json_object_set_new(sections, json_string_value(json_array_get(names, i)), json_object());
    return sections;
}

static json_t *read_value(reader *r, const yaml_field *field, const char *path)
{
    switch (field->kind) {
    case FIELD_TEXT:
        return read_text(r, field->check, path);
    case FIELD_FLAG:
        return read_flag(r, path);
    case FIELD_COUNT:
        return read_count(r, path);
    case FIELD_LIST:
        return read_list(r, field->check, path);
    case FIELD_MAP:
        return read_mapping(r, field, read_map_entry, path);
    case FIELD_SECTION:
        return read_section(r, field->fields, path);
    case FIELD_SECTIONS:
        return read_sections(r, field, path);
    }
    abort();
}

static json_t *read_field(reader *r, const yaml_field *section, const char *path)
{
    AUTO_BUFFER buffer known = {0};
    for (const yaml_field *field = section->fields; field->name; field++) {
        if (strcmp(field->name, scalar(r)) == 0) {
            if (!advance(r))
                return NULL;
            return is_empty(r) ? json_null() : read_value(r, field, path);
        }
        buffer_printf(&known, "%s%s", known.len ? ", " : "", field->name);
    }
    return refuse(r, "unknown key '%.100s'; the keys here are: %s", path, buffer_string(&known));
}

static json_t *read_section(reader *r, const yaml_field *fields, const char *path)
{
    return read_mapping(r, &(yaml_field){.fields = fields}, read_field, path);
}

static bool skip(reader *r, int event_count)
{
    bool ok = true;
    for (int i = 0; ok && i < event_count; i++)
        ok = advance(r);
    return ok;
}

static json_t *read_stream(reader *r, const yaml_field *fields)
{
    /* The stream's start, then a document's start or the stream's end. */
    if (!skip(r, 2))
        return NULL;
    if (r->event.type == YAML_STREAM_END_EVENT)
        return json_object();
    if (!advance(r))
        return NULL;
    AUTO_JSON json_t *result = is_empty(r) ? json_object() : read_section(r, fields, "");
    if (!result || !skip(r, 2))
        return NULL;
    if (r->event.type != YAML_STREAM_END_EVENT)
        return refuse(r, "a second document starts here; the file must hold only one");
    return TAKE(result);
}

json_t *yaml_schema_read(span text, const char *file_name, const yaml_field *fields, json_t *lines,
                         error *err)
{
    reader r = {.text = text, .file_name = file_name, .lines = lines, .err = err};
    if (!yaml_parser_initialize(&r.parser))
        abort();
    yaml_parser_set_input_string(&r.parser, (const unsigned char *)text.data, text.len);
    json_t *result = read_stream(&r, fields);
    yaml_event_delete(&r.event);
    yaml_parser_delete(&r.parser);
    return result;
}
