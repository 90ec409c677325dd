#include "server/sandboxes/disk.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "base/worker.h"
#include "server/sandboxes/private.h"

#include <fcntl.h>

typedef struct {
    const isolation *isolation;
    json_t *rows;
    sandbox_done done;
    void *data;
} measurement;

uint64_t disk_free_bytes(const scope *sc)
{
    AUTO_FD int dir = open(scope_config(sc)->state_dir, O_PATH | O_CLOEXEC);
    disk_space space;
    return disk_space_of(dir, &space, NULL) ? space.free_bytes : 0;
}

static void add_bytes(json_t *row, const char *key, int64_t bytes)
{
    json_object_set_new(row, key, json_integer(json_get_integer(row, key, 0) + bytes));
}

/* Each user of a layer is charged an equal part, so that the rows add up. */
static void share_out(const json_t *layer, const json_t *rows_by_id)
{
    const json_t *users = json_object_get(layer, "users");
    size_t count = json_array_size(users);
    for (size_t i = 0; i < count; i++) {
        const char *id = strchr(json_string_value(json_array_get(users, i)), '-');
        json_t *row = id ? json_object_get(rows_by_id, id + 1) : NULL;
        int64_t part = json_get_integer(layer, "bytes", 0) / (int64_t)count;
        add_bytes(row, "bytes", part);
        add_bytes(row, "sharedBytes", count > 1 ? part : 0);
    }
}

static bool measure_rows(void *data, error *err)
{
    const measurement *m = data;
    AUTO_JSON json_t *rows_by_id = json_object();
    for (size_t i = 0; i < json_array_size(m->rows); i++) {
        json_t *row = json_array_get(m->rows, i);
        const char *dir = json_get_string(row, "dir");
        add_bytes(row, "bytes", isolation_measure_disk(m->isolation, dir));
        add_bytes(row, "sharedBytes", 0);
        json_object_set(rows_by_id, strrchr(dir, '/') + 1, row);
        json_object_del(row, "dir");
    }
    AUTO_JSON json_t *layers = isolation_list_layers(m->isolation, err);
    const char *name;
    json_t *layer;
    json_object_foreach (layers, name, layer)
        share_out(layer, rows_by_id);
    return layers != NULL;
}

static void on_measured(void *data, const error *err)
{
    AUTO_FREE measurement *m = data;
    m->done(m->data, m->rows, err);
    json_decref(m->rows);
}

void disk_measure(const scope *sc, json_t *rows, sandbox_done done, void *data)
{
    measurement *m = xalloc(sizeof *m);
    *m = (measurement){scope_config(sc)->isolation, json_incref(rows), done, data};
    worker_run(sc->registry->loop, measure_rows, on_measured, m);
}
