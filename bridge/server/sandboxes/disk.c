#include "server/sandboxes/disk.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "server/sandboxes/private.h"
#include "server/sandboxes/worker.h"

#include <fcntl.h>

typedef struct {
    const isolation *isolation;
    json_t *rows;
    sandbox_done done;
    void *data;
} measurement;

uint64_t disk_free_bytes(const registry *r)
{
    AUTO_FD int dir = open(registry_get_config(r)->state_dir, O_PATH | O_CLOEXEC);
    disk_space space;
    return disk_space_of(dir, &space, NULL) ? space.free_bytes : 0;
}

static bool measure_rows(void *data, error *err)
{
    (void)err;
    const measurement *m = data;
    for (size_t i = 0; i < json_array_size(m->rows); i++) {
        json_t *row = json_array_get(m->rows, i);
        int64_t bytes = isolation_measure_disk(m->isolation, json_get_string(row, "dir"));
        json_object_set_new(row, "bytes", json_integer(bytes));
        json_object_del(row, "dir");
    }
    return true;
}

static void on_measured(void *data, const error *err)
{
    AUTO_FREE measurement *m = data;
    m->done(m->data, m->rows, err);
    json_decref(m->rows);
}

void disk_measure(const registry *r, json_t *rows, sandbox_done done, void *data)
{
    measurement *m = xalloc(sizeof *m);
    *m = (measurement){r->config->isolation, json_incref(rows), done, data};
    worker_run(r->loop, measure_rows, on_measured, m);
}
