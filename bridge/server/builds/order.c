#include "server/builds/order.h"

#include "base/alloc.h"
#include "base/base64.h"

#define IMAGE_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.:/@[]"

/* The most that exec takes in one argument, less room for a variable's name. */
enum { MAX_TEXT_LEN = 127 * KIB, MAX_IMAGE_LEN = 512 };

static const struct {
    const char *name;
    size_t fewest_args;
    size_t most_args;
} types[] = {
    [STEP_RUN] = {"RUN", 1, 2},        [STEP_COPY] = {"COPY", 2, 4},
    [STEP_ENV] = {"ENV", 2, SIZE_MAX}, [STEP_WORKDIR] = {"WORKDIR", 1, 1},
    [STEP_USER] = {"USER", 1, 1},
};

const char *build_step_type_name(build_step_type type)
{
    return types[type].name;
}

const char *build_step_arg(const build_step *step, size_t index)
{
    return json_string_value(json_array_get(step->args, index)) ?: "";
}

static bool check_text(const char *text, size_t len, error *err)
{
    if (strlen(text) != len)
        return error_set(err, ERR_INVALID, "a NUL cannot be passed to a program");
    return len <= MAX_TEXT_LEN ||
           error_set(err, ERR_TOO_LARGE, "a command or value is over %d bytes", MAX_TEXT_LEN);
}

static bool check_variable_names(const build_step *step, error *err)
{
    if (json_array_size(step->args) % 2 != 0)
        return error_set(err, ERR_INVALID, "ENV takes names and values in pairs");
    for (size_t i = 0; i < json_array_size(step->args); i += 2) {
        const char *name = build_step_arg(step, i);
        if (!*name || strchr(name, '=') || span_starts_with(span_of(name), "CELLBRIDGE_"))
            return error_set(err, ERR_INVALID, "ENV cannot set a variable named '%.100s'", name);
    }
    return true;
}

static bool check_copy(const build_step *step, error *err)
{
    const char *mode = build_step_arg(step, 3);
    if (strlen(mode) > 4 || mode[strspn(mode, "01234567")])
        return error_set(err, ERR_INVALID, "the mode of a COPY is octal, such as 0755");
    return step->files_hash || error_set(err, ERR_INVALID, "COPY needs a filesHash");
}

static bool read_step(const json_t *given, build_step *step, error *err)
{
    const char *name = "";
    if (!json_field_string(given, "type", &name, err) ||
        !json_field_string_list(given, "args", &step->args, err) ||
        !json_field_string(given, "filesHash", &step->files_hash, err) ||
        !json_field_bool(given, "force", &step->force, err))
        return false;
    size_t type = 0;
    while (type < ARRAY_LEN(types) && strcasecmp(types[type].name, name) != 0)
        type++;
    if (type == ARRAY_LEN(types))
        return error_set(err, ERR_INVALID, "its type is not RUN, COPY, ENV, WORKDIR or USER");
    step->type = (build_step_type)type;
    size_t count = json_array_size(step->args);
    if (count < types[type].fewest_args || count > types[type].most_args)
        return error_set(err, ERR_INVALID, "%s cannot take %zu arguments", types[type].name, count);
    for (size_t i = 0; i < count; i++) {
        if (!check_text(build_step_arg(step, i), json_string_length(json_array_get(step->args, i)),
                        err))
            return false;
    }
    return (type != STEP_ENV || check_variable_names(step, err)) &&
           (type != STEP_COPY || check_copy(step, err));
}

static bool read_steps(const json_t *steps, build_order *order, error *err)
{
    if (steps && !json_is_null(steps) && !json_is_array(steps))
        return error_set(err, ERR_INVALID, "steps must be an array");
    if (json_array_size(steps) > BUILD_MAX_STEPS)
        return error_set(err, ERR_TOO_LARGE, "a build has at most %d steps", BUILD_MAX_STEPS);
    for (size_t i = 0; i < json_array_size(steps); i++) {
        if (!read_step(json_array_get(steps, i), &order->steps[order->step_count++], err))
            return error_wrap(err, "step %zu", i + 1);
    }
    return true;
}

static bool read_login(const json_t *registry, build_order *order, error *err)
{
    if (!registry || json_is_null(registry))
        return true;
    const char *type = json_get_string(registry, "type") ?: "";
    if (strcmp(type, "aws") == 0)
        return error_set(err, ERR_UNSUPPORTED,
                         "AWS keys are not supported: give the image the user name AWS, and the "
                         "password that `aws ecr get-login-password` prints");
    bool is_google = strcmp(type, "gcp") == 0;
    const char *user = is_google ? "_json_key" : json_get_string(registry, "username");
    const char *password = json_get_string(registry, is_google ? "serviceAccountJson" : "password");
    if (!user || !password)
        return error_set(err, ERR_INVALID, "fromImageRegistry needs a username and a password");
    AUTO_FREE char *pair = xasprintf("%s:%s", user, password);
    AUTO_BUFFER buffer login = {0};
    base64_encode(&login, span_of(pair));
    order->login = buffer_take_string(&login);
    return true;
}

static bool read_command(const json_t *body, const char *key, const char **out, error *err)
{
    return json_field_string(body, key, out, err) &&
           (!*out || check_text(*out, strlen(*out), err) || error_wrap(err, "%s", key));
}

/* The message leaves the reference out, in case somebody has put a password in it. */
static bool check_source(const build_order *order, error *err)
{
    const char *image = order->image;
    if (!image == !order->base)
        return error_set(err, ERR_INVALID, "a build needs either fromImage or fromTemplate");
    const char *at = image ? strchr(image, '@') : NULL;
    return !image ||
           (*image && !image[strspn(image, IMAGE_CHARACTERS)] && strlen(image) <= MAX_IMAGE_LEN &&
            (!at || span_starts_with(span_of(at), "@sha256:"))) ||
           error_set(err, ERR_INVALID, "fromImage is not of the form [HOST/]NAME[:TAG][@DIGEST]");
}

build_order *build_order_new(json_t *body, error *err)
{
    build_order *order = xalloc(sizeof *order);
    order->body = json_incref(body);
    bool is_read = read_login(json_object_get(body, "fromImageRegistry"), order, err) &&
                   json_field_string(body, "fromImage", &order->image, err) &&
                   json_field_string(body, "fromTemplate", &order->base, err) &&
                   check_source(order, err) && read_command(body, "startCmd", &order->start, err) &&
                   read_command(body, "readyCmd", &order->ready, err) &&
                   json_field_bool(body, "force", &order->force, err) &&
                   read_steps(json_object_get(body, "steps"), order, err);
    json_object_del(body, "fromImageRegistry");
    if (is_read)
        return order;
    build_order_free(order);
    return NULL;
}

void build_order_free(build_order *order)
{
    if (!order)
        return;
    if (order->login)
        explicit_bzero(order->login, strlen(order->login));
    free(order->login);
    json_decref(order->body);
    free(order);
}
