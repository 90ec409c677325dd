/* The record of a SEAT_VOLUMES is {version, keeper, copies}. The copies, by volume id, take the
 * place of those in the volumes' own records, since only the seat's node can write them. The keeper
 * is the last node that had the seat: the folders of any other are out of date. */
#include "server/sandboxes/cluster/seat.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "protocol/cluster.h"
#include "protocol/monitor.h"
#include "server/cluster/records.h"
#include "server/cluster/transfers.h"
#include "server/sandboxes/cluster/presence.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/folder_archive.h"

enum { FORMAT_VERSION = 1, RETRY_MS = 5000 };

struct seats {
    bool is_here[SEAT_KIND_COUNT];
    bool is_leaving;
    json_t *copies;
    json_t *used;     /* the ids of volumes that may differ from their copies */
    unsigned storing; /* jobs under way */
    int64_t stores_at_ms;
};

static const char *const kind_names[] = {[SEAT_VOLUMES] = "volumes", [SEAT_BUILDS] = "builds"};

json_t *seat_id(const scope *sc, seat_kind kind)
{
    return json_sprintf("%s/%s", kind_names[kind], team_name(sc->team));
}

bool seat_is_here(const scope *sc, seat_kind kind)
{
    return sc->seats && sc->seats->is_here[kind] &&
           !(kind == SEAT_VOLUMES && sc->seats->is_leaving);
}

bool seat_is_needed(const json_t *mounts)
{
    size_t i = 0;
    while (i < json_array_size(mounts) && !json_get_string(json_array_get(mounts, i), "volume"))
        i++;
    return i < json_array_size(mounts);
}

/* Not as the seat is taken, when this node may not have heard of every volume. */
static void forget_deleted(scope *sc)
{
    const char *id;
    json_t *copy;
    void *place;
    json_object_foreach_safe (sc->seats->copies, place, id, copy) {
        if (!volume_exists(sc, id))
            json_object_del(sc->seats->copies, id);
    }
}

static void save(scope *sc, bool releases, store_done done, void *data)
{
    AUTO_JSON json_t *record = json_pack("{si ss sO s{sb}}", "version", FORMAT_VERSION, "keeper",
                                         cluster_node_id(cluster_of(sc->registry)), "copies",
                                         sc->seats->copies, "row", "releases", releases);
    AUTO_JSON json_t *own_id = seat_id(sc, SEAT_VOLUMES);
    store_write(sc->registry->store, RECORD_KIND_SEAT, json_string_value(own_id), record,
                STORE_SYNCED, done, data);
}

static int64_t next_round_ms(const scope *sc)
{
    return clock_monotonic_ms() +
           cluster_get_options(cluster_of(sc->registry))->store_s * INT64_C(1000);
}

static bool take_volumes(scope *sc, const json_t *record, error *err)
{
    struct seats *seats = sc->seats;
    bool has_kept = strcmp(json_get_string(record, "keeper") ?: "",
                           cluster_node_id(cluster_of(sc->registry))) == 0;
    for (const volume *v = NULL; (v = volume_next(sc, v));) {
        if (volume_owner(v) == sc && !has_kept && !presence_doubt(volume_dir(v), err))
            return false;
        if (volume_owner(v) == sc && presence_check(volume_dir(v)))
            json_object_set_new(seats->used, volume_id(v), json_true());
    }
    json_object_clear(seats->copies);
    json_object_update(seats->copies, json_object_get(record, "copies"));
    seats->stores_at_ms = next_round_ms(sc);
    if (!has_kept)
        save(sc, false, NULL, NULL);
    return true;
}

bool seat_take(registry *r, const char *id, json_t *record, error *err)
{
    team *t = team_find(r->teams, basename(id), err);
    if (!t)
        return false;
    scope *sc = registry_scope(r, t);
    if (!sc->seats) {
        sc->seats = xalloc(sizeof *sc->seats);
        *sc->seats = (struct seats){.copies = json_object(), .used = json_object()};
    }
    seat_kind kind =
        span_starts_with(span_of(id), kind_names[SEAT_VOLUMES]) ? SEAT_VOLUMES : SEAT_BUILDS;
    if (sc->seats->is_here[kind] || (kind == SEAT_VOLUMES && sc->seats->is_leaving))
        return true;
    return sc->seats->is_here[kind] = kind == SEAT_BUILDS || take_volumes(sc, record, err);
}

/* All that a worker needs of a volume, which may be deleted meanwhile. */
typedef struct {
    const registry *registry;
    scope *owner;
    char *id, *dir, *holder, *copy;
    uint32_t size_mb;
    bool is_last;     /* no write can begin any more */
    bool has_writers; /* it had, as the copy began */
    json_t *result;
    void *data;
} volume_job;

static volume_job *job_for(const volume *v, const json_t *in_bucket)
{
    scope *owner = volume_owner(v);
    const char *copy = json_get_string(in_bucket, "copy");
    volume_job *job = xalloc(sizeof *job);
    *job = (volume_job){owner->registry,
                        owner,
                        xstrdup(volume_id(v)),
                        xstrdup(volume_dir(v)),
                        xstrdup(json_get_string(in_bucket, "holder") ?: ""),
                        copy ? xstrdup(copy) : NULL,
                        .size_mb = volume_size_mb(v)};
    return job;
}

/* A copy under another holder is that of a deleted volume, whose id a restore has brought back. */
static volume_job *job_at_seat(const volume *v)
{
    AUTO_JSON json_t *in_bucket = json_copy(volume_in_bucket(v));
    const char *copy = json_get_string(volume_owner(v)->seats->copies, volume_id(v));
    if (copy && span_starts_with(span_of(copy), json_get_string(in_bucket, "holder") ?: ""))
        json_object_set_new(in_bucket, "copy", json_string(copy));
    return job_for(v, in_bucket);
}

static void job_free(volume_job *job)
{
    free(job->id);
    free(job->dir);
    free(job->holder);
    free(job->copy);
    json_decref(job->result);
    free(job);
}

static bool write_archive(void *data, int fd, error *err)
{
    const volume_job *job = data;
    AUTO_JSON json_t *manifest = json_pack("{s{}}", "volume");
    return export_write_manifest(fd, manifest, err) &&
           folder_archive_write_volume(job->registry->config->isolation, job->dir, job->size_mb, fd,
                                       err);
}

static bool store_on_worker(void *data, error *err)
{
    volume_job *job = data;
    json_t *request =
        json_pack("{ss ss ss*}", "op", CLUSTER_STORE, "holder", job->holder, "previous", job->copy);
    return (job->result =
                cluster_stream(cluster_of(job->registry), request, write_archive, job, err));
}

bool seat_store_new_volume(const volume *v, bool has_files, error *err)
{
    json_t *in_bucket = volume_in_bucket(v);
    json_object_set_new(in_bucket, "holder", cluster_new_holder(VOLUMES_FOLDER, volume_id(v)));
    volume_job *job = job_for(v, in_bucket);
    bool is_stored = !has_files || store_on_worker(job, err);
    json_object_set(in_bucket, "copy", json_object_get(job->result, "copy"));
    job_free(job);
    return is_stored;
}

static bool has_users(const scope *sc, bool counts_sleepers)
{
    const sandbox *s = NULL;
    while ((s = scope_next_own(sc, s)) &&
           !(seat_is_needed(s->settings.mounts) &&
             (counts_sleepers || s->watch || !STAILQ_EMPTY(&s->operations))))
        ;
    return s != NULL;
}

static void on_recorded(void *data, const error *err)
{
    volume_job *job = data;
    struct seats *seats = job->owner->seats;
    const char *copy = json_get_string(job->result, "copy");
    bool has_changed = !err && strcmp(copy, job->copy ?: "") != 0;
    if (err)
        log_warning("volume_not_stored", "volume", job->id, "cause", err->message);
    if (err || (job->is_last && job->has_writers))
        seats->stores_at_ms = clock_monotonic_ms() + RETRY_MS;
    if (has_changed)
        cluster_sweep(cluster_of(job->registry), job->holder, copy);
    /* Whatever began to write later has marked it. A write can outlast a request that was cut, so
     * it also takes two equal copies to show that it is at rest. */
    if (err || job->has_writers || (has_changed && !job->is_last))
        json_object_set_new(seats->used, job->id, json_true());
    seats->storing--;
    job_free(job);
}

static void on_stored(void *data, const error *err)
{
    volume_job *job = data;
    if (err) {
        on_recorded(job, err);
        return;
    }
    json_object_set(job->owner->seats->copies, job->id, json_object_get(job->result, "copy"));
    forget_deleted(job->owner);
    save(job->owner, false, on_recorded, job);
}

static void store_used(scope *sc)
{
    struct seats *seats = sc->seats;
    AUTO_JSON json_t *used = TAKE_VALUE(seats->used, json_object());
    seats->stores_at_ms = seats->is_leaving ? 0 : next_round_ms(sc);
    const cluster_hooks *hooks = cluster_get_hooks(cluster_of(sc->registry));
    bool has_writers = has_users(sc, false) || hooks->is_writing(hooks->router, sc);
    const char *id;
    json_t *mark;
    json_object_foreach (used, id, mark) {
        const volume *v = volume_find(sc, id, NULL);
        if (!v && volume_exists(sc, id))
            json_object_set(seats->used, id, mark);
        if (!v || !presence_check(volume_dir(v)))
            continue;
        volume_job *job = job_at_seat(v);
        job->is_last = seats->is_leaving;
        job->has_writers = has_writers;
        seats->storing++;
        cluster_work(cluster_of(sc->registry), store_on_worker, on_stored, job);
    }
}

static bool is_due(const struct seats *seats)
{
    return seats->storing == 0 && seats->stores_at_ms <= clock_monotonic_ms();
}

void seat_tend(scope *sc)
{
    if (seat_is_here(sc, SEAT_VOLUMES) && is_due(sc->seats))
        store_used(sc);
}

bool seat_is_in_use(const scope *sc)
{
    return seat_is_here(sc, SEAT_VOLUMES) && has_users(sc, true);
}

bool seat_leave(scope *sc)
{
    struct seats *seats = sc->seats;
    if (!seats || !seats->is_here[SEAT_VOLUMES])
        return true;
    if (!TAKE_VALUE(seats->is_leaving, true))
        seats->stores_at_ms = 0;
    if (is_due(seats))
        store_used(sc);
    if (seats->storing > 0 || json_object_size(seats->used) > 0)
        return false;
    seats->is_here[SEAT_VOLUMES] = false;
    save(sc, true, NULL, NULL);
    return true;
}

typedef struct {
    scope *scope;
    json_t *mounts;
    size_t next;
    store_done done;
    void *data;
} preparation;

static bool fill(void *data, export_reader *reader, error *err)
{
    const volume_job *job = data;
    return !reader || folder_archive_read_volume(job->registry->config->isolation, job->dir,
                                                 job->size_mb, reader, err);
}

static bool fetch_on_worker(void *data, error *err)
{
    volume_job *job = data;
    presence_order order = {cluster_of(job->registry),
                            job->registry->config->isolation,
                            job->dir,
                            job->copy,
                            fill,
                            job};
    return presence_ensure(&order, err);
}

static void prepare_next(preparation *p, const error *err);

static void on_fetched(void *data, const error *err)
{
    preparation *p = ((volume_job *)data)->data;
    job_free(data);
    prepare_next(p, err);
}

/* One that does not exist is for whoever uses it to refuse. */
static void prepare_next(preparation *p, const error *err)
{
    static const error elsewhere = {ERR_OUTAGE, "the team's volumes are moving; try again shortly"};
    if (!err && !seat_is_here(p->scope, SEAT_VOLUMES))
        err = &elsewhere;
    for (; !err && p->next < json_array_size(p->mounts); p->next++) {
        const char *name = json_get_string(json_array_get(p->mounts, p->next), "volume");
        const volume *v = name ? volume_find_by_name(p->scope, name, NULL) : NULL;
        if (v && !presence_check(volume_dir(v))) {
            volume_job *job = job_at_seat(v);
            job->data = p;
            cluster_work(cluster_of(job->registry), fetch_on_worker, on_fetched, job);
            return;
        }
        if (v)
            json_object_set_new(p->scope->seats->used, volume_id(v), json_true());
    }
    p->done(p->data, err);
    json_decref(p->mounts);
    free(p);
}

static void on_sought(void *data, const char *id, const char *node, const error *err)
{
    (void)id, (void)node;
    prepare_next(data, err);
}

void seat_prepare_mounts(scope *sc, const json_t *mounts, store_done done, void *data)
{
    preparation *p = xalloc(sizeof *p);
    *p = (preparation){sc, json_incref((json_t *)mounts), .done = done, .data = data};
    AUTO_JSON json_t *id = seat_id(sc, SEAT_VOLUMES);
    if (seat_is_here(sc, SEAT_VOLUMES))
        prepare_next(p, NULL);
    else
        residence_find(sc->registry, residence_by_id(json_string_value(id)), on_sought, p);
}
