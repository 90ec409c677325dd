#include "sandbox/disk.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "sandbox/worker.h"

#include <fcntl.h>

typedef struct {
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

bool disk_check_room(int dir_fd, uint64_t bytes, error *err)
{
    disk_space space;
    if (!disk_space_of(dir_fd, &space, err))
        return false;
    return space.free_bytes >= bytes + space.reserve_bytes ||
           error_set(err, ERR_NO_SPACE,
                     "no space is left on the host's disk; `cellbridge disk` shows what holds it");
}

static bool measure_rows(void *data, error *err)
{
    (void)err;
    const measurement *m = data;
    for (size_t i = 0; i < json_array_size(m->rows); i++) {
        json_t *row = json_array_get(m->rows, i);
        uint64_t bytes = disk_usage_of(AT_FDCWD, json_get_string(row, "dir"));
        json_object_set_new(row, "bytes", json_integer((json_int_t)bytes));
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

void disk_measure(uv_loop_t *loop, json_t *rows, sandbox_done done, void *data)
{
    measurement *m = xalloc(sizeof *m);
    *m = (measurement){json_incref(rows), done, data};
    worker_run(loop, measure_rows, on_measured, m);
}
