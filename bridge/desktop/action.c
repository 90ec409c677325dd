#include "desktop/action.h"

#include <ctype.h>
#include <inttypes.h>

/* In the order of action_type. */
static const struct {
    const char *name;
    const char *required[5];
    const char *optional[6];
} types[] = {
    {"move", .required = {"x", "y"}},
    {"click", .optional = {"x", "y", "button", "count", "keys"}},
    {"mouse_down", .optional = {"x", "y", "button"}},
    {"mouse_up", .optional = {"x", "y", "button"}},
    {"drag", {"x", "y", "to_x", "to_y"}, {"button", "keys"}},
    {"scroll", {"direction"}, {"x", "y", "amount", "keys"}},
    {"type", .required = {"text"}},
    {"press", {"keys"}, {"count"}},
    {"open", .required = {"target"}},
    {"launch", {"application"}, {"target"}},
    {"focus", .required = {"window"}},
    {"wait", .required = {"ms"}},
};

/* X numbers them from 1, and the wheel's directions follow. */
static const char *const buttons[] = {"left", "middle", "right", NULL};
static const char *const directions[] = {"up", "down", "left", "right", NULL};
enum { FIRST_BUTTON = 1, FIRST_DIRECTION = 4, MAX_REPEATS = 100, DEFAULT_SCROLL_AMOUNT = 3 };

static int index_in(const char *const *list, const char *word)
{
    for (int i = 0; list[i]; i++) {
        if (strcmp(list[i], word) == 0)
            return i;
    }
    return -1;
}

static bool has(const json_t *fields, const char *name)
{
    const json_t *value = json_object_get(fields, name);
    return value && !json_is_null(value);
}

static bool read_type(const json_t *fields, action_type *out, error *err)
{
    const char *name = json_get_string(fields, "type") ?: "";
    AUTO_BUFFER buffer known = {0};
    for (size_t i = 0; i < ARRAY_LEN(types); i++) {
        *out = (action_type)i;
        if (strcmp(types[i].name, name) == 0)
            return true;
        buffer_printf(&known, "%s%s", i > 0 ? ", " : "", types[i].name);
    }
    return error_set(err, ERR_INVALID, "type must be one of %s", buffer_string(&known));
}

static bool check_names(const json_t *fields, action_type type, error *err)
{
    for (const char *const *name = types[type].required; *name; name++) {
        if (!has(fields, *name))
            return error_set(err, ERR_INVALID, "%s needs %s", types[type].name, *name);
    }
    const char *name;
    json_t *value;
    json_object_foreach ((json_t *)fields, name, value) {
        if (strcmp(name, "type") != 0 && index_in(types[type].required, name) < 0 &&
            index_in(types[type].optional, name) < 0)
            return error_set(err, ERR_INVALID, "%s takes no %.100s", types[type].name, name);
    }
    return true;
}

static bool read_point(const json_t *fields, const char *x_name, const char *y_name, point size,
                       point *out, error *err)
{
    int64_t x = ACTION_NOWHERE, y = ACTION_NOWHERE;
    if (has(fields, x_name) != has(fields, y_name))
        return error_set(err, ERR_INVALID, "%s and %s go together", x_name, y_name);
    if (!json_field_integer(fields, x_name, 0, size.x - 1, &x, err) ||
        !json_field_integer(fields, y_name, 0, size.y - 1, &y, err))
        return error_wrap(err, "the screen is %dx%d", size.x, size.y);
    *out = (point){(int)x, (int)y};
    return true;
}

static bool read_button(const json_t *fields, action *a, error *err)
{
    bool is_wheel = a->type == ACTION_SCROLL;
    const char *name = buttons[0];
    if (!json_field_string(fields, is_wheel ? "direction" : "button", &name, err))
        return false;
    int index = index_in(is_wheel ? directions : buttons, name);
    a->button = (unsigned)(index + (is_wheel ? FIRST_DIRECTION : FIRST_BUTTON));
    return index >= 0 || error_set(err, ERR_INVALID,
                                   is_wheel ? "direction must be up, down, left or right"
                                            : "button must be left, middle or right");
}

static bool check_text(const char *text, error *err)
{
    for (const unsigned char *c = (const unsigned char *)text; c && *c; c++) {
        bool is_c1 = c[0] == 0xC2 && c[1] < 0xA0;
        if (is_c1 || (iscntrl(*c) && !strchr("\t\n\r", *c)))
            return error_set(err, ERR_INVALID, "text has the control character U+%04X; use press",
                             c[is_c1]);
    }
    return true;
}

bool action_parse(const json_t *fields, point size, action *out, error *err)
{
    *out = (action){0};
    if (!read_type(fields, &out->type, err) || !check_names(fields, out->type, err))
        return false;
    out->count = out->type == ACTION_SCROLL ? DEFAULT_SCROLL_AMOUNT : 1;
    return read_point(fields, "x", "y", size, &out->at, err) &&
           read_point(fields, "to_x", "to_y", size, &out->to, err) &&
           read_button(fields, out, err) &&
           json_field_integer(fields, "count", 1, MAX_REPEATS, &out->count, err) &&
           json_field_integer(fields, "amount", 1, MAX_REPEATS, &out->count, err) &&
           json_field_string(fields, "keys", &out->keys, err) &&
           json_field_string(fields, "text", &out->text, err) && check_text(out->text, err) &&
           json_field_string(fields, "target", &out->target, err) &&
           json_field_string(fields, "application", &out->application, err) &&
           json_field_integer(fields, "window", 1, UINT32_MAX, &out->window, err) &&
           json_field_integer(fields, "ms", 0, ACTION_MAX_WAIT_MS, &out->ms, err);
}
