#include "server/cluster/transfers.h"

#include "base/alloc.h"
#include "base/id.h"
#include "base/log.h"
#include "base/worker.h"
#include "ipc/unix_socket.h"
#include "server/cluster/private.h"
#include "server/cluster/records.h"

enum { AT_ONCE = 6 };

typedef struct job {
    STAILQ_ENTRY(job) link;
    cluster *cluster;
    bool (*work)(void *data, error *err);
    store_done done;
    void *data;
} job;

struct transfers {
    STAILQ_HEAD(, job) waiting;
    unsigned running;
};

void transfers_start(cluster *c)
{
    c->transfers = xalloc(sizeof *c->transfers);
    STAILQ_INIT(&c->transfers->waiting);
}

static bool work_on_worker(void *data, error *err)
{
    const job *j = data;
    return j->work(j->data, err);
}

static void advance(cluster *c);

static void on_worked(void *data, const error *err)
{
    AUTO_FREE job *j = data;
    j->cluster->transfers->running--;
    j->done(j->data, err);
    advance(j->cluster);
}

static void advance(cluster *c)
{
    struct transfers *t = c->transfers;
    for (job *j; t->running < AT_ONCE && (j = STAILQ_FIRST(&t->waiting)); t->running++) {
        STAILQ_REMOVE_HEAD(&t->waiting, link);
        worker_run(c->loop, work_on_worker, on_worked, j);
    }
}

void cluster_work(cluster *c, bool (*work)(void *data, error *err), store_done done, void *data)
{
    job *j = xalloc(sizeof *j);
    *j = (job){.cluster = c, work, done, data};
    STAILQ_INSERT_TAIL(&c->transfers->waiting, j, link);
    advance(c);
}

bool cluster_has_spare_workers(const cluster *c)
{
    return c->transfers->running < AT_ONCE;
}

/* An id can come back, by a restore, while the folder that it had is being emptied. */
json_t *cluster_new_holder(const char *group, const char *id)
{
    char life[9];
    return json_sprintf("%s/%s.%s", group, id, id_random_hex(life, sizeof life));
}

static int begin(cluster *c, json_t *request, int fd, error *err)
{
    AUTO_FD int channel = cluster_connect(c, err);
    return cluster_channel_send(channel, request, fd, err) ? TAKE_FD(channel) : -1;
}

/* Only what was stored has a copy. To a caller, ERR_NOT_FOUND would be about the sandbox. */
static json_t *conclude(cluster *c, int channel, error *err)
{
    json_t *result = channel < 0 ? NULL : cluster_channel_receive(channel, err);
    *(json_object_get(result, "copy") ? &c->counts.sent_bytes : &c->counts.fetched_bytes) +=
        (uint64_t)json_get_integer(result, "bytes", 0);
    if (!result && err->code != ERR_OUTAGE && err->code != ERR_NO_SPACE)
        err->code = ERR_INTERNAL;
    return result;
}

json_t *cluster_call(cluster *c, json_t *request, int fd, error *err)
{
    AUTO_FD int channel = begin(c, request, fd, err);
    return conclude(c, channel, err);
}

json_t *cluster_stream(cluster *c, json_t *request, bool (*use)(void *data, int fd, error *err),
                       void *data, error *err)
{
    AUTO_JSON json_t *owned = request;
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    AUTO_FD int channel =
        unix_socket_pair(&ours, &theirs, err) ? begin(c, TAKE(owned), theirs, err) : -1;
    fd_close(&theirs);
    if (channel < 0)
        return NULL;
    error ours_failed = {0};
    bool is_used = use(data, ours, &ours_failed);
    fd_close(&ours);
    AUTO_JSON json_t *result = conclude(c, channel, err);
    /* Either side that fails leaves the other with half a stream. */
    bool was_cut_off = ours_failed.code == ERR_INVALID || ours_failed.code == ERR_UNAVAILABLE;
    if (!is_used && (result || !was_cut_off))
        *err = ours_failed;
    return is_used ? TAKE(result) : NULL;
}

typedef struct {
    cluster *cluster;
    char *holder;
    char *copy;
} sweep;

static bool sweep_on_worker(void *data, error *err)
{
    const sweep *s = data;
    json_t *request =
        json_pack("{ss ss ss*}", "op", CLUSTER_SWEEP, "holder", s->holder, "copy", s->copy);
    AUTO_JSON json_t *result = cluster_call(s->cluster, request, -1, err);
    return result != NULL;
}

/* The next one takes what this one leaves. */
static void on_swept(void *data, const error *err)
{
    AUTO_FREE sweep *s = data;
    if (err)
        log_warning("bucket_not_swept", "holder", s->holder, "cause", err->message);
    else if (!s->copy)
        store_write(cluster_store(s->cluster), RECORD_KIND_TRASH, s->holder, NULL, STORE_WRITTEN,
                    NULL, NULL);
    free(s->holder);
    free(s->copy);
}

void cluster_sweep(cluster *c, const char *holder, const char *copy)
{
    sweep *s = xalloc(sizeof *s);
    *s = (sweep){c, xstrdup(holder), copy ? xstrdup(copy) : NULL};
    cluster_work(c, sweep_on_worker, on_swept, s);
}
