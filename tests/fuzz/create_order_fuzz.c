/* The body of a request to create a sandbox. What is accepted must survive being stored. */
#include "server/api/control/options.h"
#include "server/sandboxes/record.h"

#include <assert.h>

static void check_round_trip(sandbox_settings settings)
{
    AUTO_JSON json_t *empty = json_object();
    settings.metadata = settings.metadata ?: empty;
    settings.env = settings.env ?: empty;
    AUTO_JSON json_t *stored = record_from_settings(&settings);
    sandbox_settings loaded;
    bool readable = record_to_settings(stored, &loaded, NULL);
    AUTO_JSON json_t *stored_again = record_from_settings(&loaded);
    assert(readable && json_equal(stored, stored_again));
    record_release_settings(&loaded);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    error err = {0};
    AUTO_JSON json_t *body = json_parse_object((span){(const char *)data, size}, &err);
    sandbox_order order = {0};
    if (body && options_order(body, &order, &err))
        check_round_trip(order.settings);
    else
        assert(err.code != ERR_NONE);
    json_decref(order.settings.network);
    return 0;
}
