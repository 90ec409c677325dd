/* The body that starts a build, the variables in its steps, and what a step prints. */
#include "server/builds/build_log.h"
#include "server/builds/order.h"
#include "server/builds/substitution.h"

#include "base/alloc.h"

#include <assert.h>

static void check_order(span text)
{
    error err = {0};
    AUTO_JSON json_t *body = json_parse_object(text, &err);
    build_order *order = body ? build_order_new(body, &err) : NULL;
    assert(order || err.code != ERR_NONE);
    assert(!json_object_get(body, "fromImageRegistry"));
    build_order_free(order);
}

static void check_substitution(span text)
{
    AUTO_JSON json_t *env = json_pack("{ss ss}", "A", "${A}", "B", "");
    AUTO_FREE char *given = xstrndup(text.data, text.len);
    error err = {0};
    AUTO_FREE char *result = substitute(given, env, &err);
    assert(result ? strchr(given, '$') || strcmp(result, given) == 0 : err.code != ERR_NONE);
}

static void check_log(span text)
{
    build_log *log = build_log_new();
    build_log_add_output(log, span_head(text, text.len / 2));
    build_log_add_output(log, span_after(text, text.len / 2));
    assert(strlen(build_log_end_output(log)) < ERROR_MESSAGE_SIZE);
    json_decref(build_log_read(log, BUILD_LOG_DEBUG, 0, 100));
    build_log_free(log);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    span text = {(const char *)data, size};
    check_order(text);
    check_substitution(text);
    check_log(text);
    return 0;
}
