#include "sandbox/disk.h"

#include "base/alloc.h"
#include "base/disk_usage.h"
#include "sandbox/worker.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/statvfs.h>

enum { MAX_RESERVE_BYTES = 256 * 1024 * 1024, RESERVE_SHARE = 20 };

typedef struct {
    json_t *rows;
    sandbox_done done;
    void *data;
} measurement;

uint64_t disk_free_bytes(const registry *r)
{
    struct statvfs disk;
    return statvfs(registry_get_config(r)->state_dir, &disk) == 0 ? disk.f_bavail * disk.f_frsize
                                                                  : 0;
}

bool disk_check_room(int dir_fd, uint64_t bytes, error *err)
{
    struct statvfs disk;
    if (fstatvfs(dir_fd, &disk) < 0)
        return error_errno(err, errno, "measure the disk");
    uint64_t reserve = MIN(disk.f_blocks * disk.f_frsize / RESERVE_SHARE, MAX_RESERVE_BYTES);
    return disk.f_bavail * disk.f_frsize >= bytes + reserve ||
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
