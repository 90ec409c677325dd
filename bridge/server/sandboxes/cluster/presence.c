#include "server/sandboxes/cluster/presence.h"

#include "base/alloc.h"
#include "base/file.h"
#include "protocol/cluster.h"
#include "server/cluster/transfers.h"
#include "server/sandboxes/folder.h"

#include <sys/file.h>
#include <sys/stat.h>

static char *mark_of(const char *dir)
{
    return xasprintf("%s.partial", dir);
}

/* The mark is made before the folder, so this order sees no folder that is being filled. */
bool presence_check(const char *dir)
{
    AUTO_FREE char *mark = mark_of(dir);
    return access(dir, F_OK) == 0 && access(mark, F_OK) < 0;
}

bool presence_doubt(const char *dir, error *err)
{
    AUTO_FREE char *mark = mark_of(dir);
    return access(dir, F_OK) < 0 || file_write(AT_FDCWD, mark, SPAN(""), 0600, err);
}

bool presence_remove(const isolation *iso, const char *dir, error *err)
{
    AUTO_FREE char *mark = mark_of(dir);
    if (access(dir, F_OK) == 0 && !(presence_doubt(dir, err) && isolation_destroy(iso, dir, err)))
        return false;
    unlink(mark);
    return true;
}

static bool read_archive(void *data, int fd, error *err)
{
    const presence_order *order = data;
    AUTO_EXPORT_READER export_reader *reader = export_reader_new(fd);
    AUTO_JSON json_t *manifest = export_read_manifest(reader, err);
    return manifest && order->fill(order->data, reader, err);
}

static bool fill(const presence_order *order, error *err)
{
    if (!order->copy)
        return order->fill(order->data, NULL, err);
    json_t *request = json_pack("{ss ss}", "op", CLUSTER_FETCH, "copy", order->copy);
    AUTO_JSON json_t *result =
        cluster_stream(order->cluster, request, read_archive, (void *)order, err);
    return result != NULL;
}

static bool make(const presence_order *order, error *err)
{
    AUTO_FREE char *mark = mark_of(order->dir);
    if (!presence_remove(order->isolation, order->dir, err) ||
        !file_replace(AT_FDCWD, mark, SPAN(""), 0600, err))
        return false;
    if (folder_make(order->dir, err) && fill(order, err) && folder_sync(order->dir, err))
        return unlink(mark) == 0 || error_errno(err, errno, "remove %s", mark);
    (void)!presence_remove(order->isolation, order->dir, &(error){0});
    return false;
}

/* Folders share 256 locks, by the last two digits of their names. */
bool presence_ensure(const presence_order *order, error *err)
{
    if (presence_check(order->dir))
        return true;
    const char *name = basename(order->dir);
    AUTO_FREE char *path =
        xasprintf("%.*s.lock-%s", (int)(name - order->dir), order->dir, name + strlen(name) - 2);
    AUTO_FD int lock = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return error_errno(err, errno, "lock %s", path);
    return presence_check(order->dir) || make(order, err);
}
