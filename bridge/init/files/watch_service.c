#include "init/files/watch_service.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/lock.h"
#include "init/files/file_path.h"
#include "init/files/watcher.h"

#include <poll.h>
#include <sys/queue.h>

enum { MAX_POLLED_WATCHERS = 32, WATCHER_ID_SIZE = 17 };

typedef struct polled_watcher {
    LIST_ENTRY(polled_watcher) link;
    char id[WATCHER_ID_SIZE];
    watcher *watcher;
} polled_watcher;

struct watcher_table {
    pthread_mutex_t mutex; /* also held while a watcher is in use */
    LIST_HEAD(, polled_watcher) watchers;
    size_t count;
};

watcher_table *watcher_table_new(void)
{
    watcher_table *table = xalloc(sizeof *table);
    pthread_mutex_init(&table->mutex, NULL);
    return table;
}

static void watcher_release(watcher **w)
{
    watcher_free(*w);
}

/* allowNetworkMounts asks nothing of us: a sandbox has none. */
static watcher *open_watcher(const init_call *call, error *err)
{
    AUTO_FREE char *path = file_path_from_field(&call->user, call->request, "path", err);
    watcher_spec spec = {.path = path};
    if (!path || !json_field_bool(call->request, "recursive", &spec.recursive, err) ||
        !json_field_bool(call->request, "includeEntry", &spec.includes_entry, err))
        return NULL;
    return watcher_new(&spec, err);
}

static bool stream_events(init_call *call, const json_t *events, error *err)
{
    for (size_t i = 0; i < json_array_size(events); i++) {
        AUTO_JSON json_t *message = json_pack("{s:O}", "filesystem", json_array_get(events, i));
        if (!init_call_stream(call, message, err))
            return false;
    }
    return true;
}

bool watch_service_stream(init_call *call, error *err)
{
    AUTO(watcher_release) watcher *w = open_watcher(call, err);
    AUTO_JSON json_t *start = json_pack("{s:{}}", "start");
    if (!w || !init_call_stream(call, start, err))
        return false;
    while (!deadline_has_passed(call->deadline_ms)) {
        AUTO_JSON json_t *events = json_array();
        if (!watcher_drain(w, events, err) || !stream_events(call, events, err))
            return false;
        if (json_array_size(events) > 0)
            continue;
        struct pollfd watched[] = {{watcher_fd(w), POLLIN, 0}, {call->socket, 0, 0}};
        if (poll(watched, ARRAY_LEN(watched), deadline_poll_ms(call->deadline_ms)) > 0 &&
            watched[1].revents)
            return true;
    }
    return error_set(err, ERR_TIMEOUT, "the watch has reached its timeout");
}

bool watch_service_create(init_call *call, error *err)
{
    AUTO(watcher_release) watcher *w = open_watcher(call, err);
    if (!w)
        return false;
    watcher_table *table = call->state->watchers;
    HOLD(&table->mutex);
    if (table->count == MAX_POLLED_WATCHERS)
        return error_set(err, ERR_BUSY, "a sandbox can have at most %d polled watchers: stop one",
                         MAX_POLLED_WATCHERS);
    polled_watcher *polled = xalloc(sizeof *polled);
    polled->watcher = TAKE(w);
    LIST_INSERT_HEAD(&table->watchers, polled, link);
    table->count++;
    call->result = json_pack("{s:s}", "watcherId", id_random_hex(polled->id, sizeof polled->id));
    return true;
}

static polled_watcher *find(const init_call *call, error *err)
{
    const char *id = "";
    if (!json_field_string(call->request, "watcherId", &id, err))
        return NULL;
    polled_watcher *polled;
    LIST_FOREACH (polled, &call->state->watchers->watchers, link) {
        if (strcmp(polled->id, id) == 0)
            return polled;
    }
    error_set(err, ERR_NOT_FOUND, "watcher with id '%s' not found", id);
    return NULL;
}

bool watch_service_collect(init_call *call, error *err)
{
    HOLD(&call->state->watchers->mutex);
    polled_watcher *polled = find(call, err);
    json_t *events = json_array();
    call->result = json_pack("{s:o}", "events", events);
    return polled && watcher_drain(polled->watcher, events, err);
}

bool watch_service_remove(init_call *call, error *err)
{
    /* Declared before the lock is taken: closing an inotify descriptor takes milliseconds. */
    AUTO(watcher_release) watcher *removed = NULL;
    HOLD(&call->state->watchers->mutex);
    AUTO_FREE polled_watcher *polled = find(call, err);
    if (!polled)
        return false;
    LIST_REMOVE(polled, link);
    call->state->watchers->count--;
    removed = polled->watcher;
    return true;
}
