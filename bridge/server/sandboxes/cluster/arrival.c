/* A sandbox comes to a node as its record alone. Its files follow when an operation needs them. */
#include "base/alloc.h"
#include "base/clock.h"
#include "base/file.h"
#include "base/log.h"
#include "protocol/monitor.h"
#include "protocol/stored_contexts.h"
#include "server/cluster/templates.h"
#include "server/cluster/transfers.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/presence.h"
#include "server/sandboxes/cluster/seat.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/folder.h"
#include "server/sandboxes/folder_archive.h"
#include "server/sandboxes/memory_archive.h"

#include <inttypes.h>

typedef struct {
    operation *op;
    json_t *template_request;
    char *copy;
    char *loss; /* NULL if the copy has all */
} arrival;

static char *describe_loss(const sandbox *s)
{
    const json_t *in_bucket = s->stay->in_bucket;
    int64_t stored_ms = json_get_integer(in_bucket, "stored_ms", s->created_us / 1000);
    int64_t age_s = (clock_epoch_ms() - stored_ms) / 1000;
    char time[CLOCK_TEXT_SIZE];
    clock_format_us(stored_ms * 1000, time);
    if (json_get_string(in_bucket, "copy"))
        return xasprintf(
            "The sandbox's node was lost, so the sandbox came back from a copy that is "
            "%" PRId64 " seconds old (%.19sZ). It has no later file or variable, and "
            "its processes have ended.",
            age_s, time);
    return xasprintf("The sandbox's node was lost before it had stored a copy, so the sandbox came "
                     "back as a new one of %s. All that it did in the %" PRId64
                     " seconds since %.19sZ is lost.",
                     s->origin, age_s, time);
}

static void finish(arrival *a, const error *err)
{
    if (err)
        capacity_release_slot(a->op->sandbox);
    operation_settle(a->op, err);
    json_decref(a->template_request);
    free(a->copy);
    free(a->loss);
    free(a);
}

/* Memory that is out of date would go on as if nothing had happened. */
static bool fill(void *data, export_reader *reader, error *err)
{
    const arrival *a = data;
    const sandbox *s = a->op->sandbox;
    memory_terms terms = {.may_have_memory = true, s->registry->seal_key};
    AUTO_FD int dir = file_open_dir(AT_FDCWD, s->dir, err);
    return dir >= 0 &&
           (!reader ||
            folder_archive_read(sandbox_isolation(s), sandbox_place(s), sandbox_template(s),
                                PRESENCE_MAX_BYTES, &terms, reader, err)) &&
           file_write(dir, RESTORED_MARK, SPAN(""), 0600, err) &&
           (!a->loss || ((!folder_has_memory(s->dir) || memory_intake_discard(dir, err)) &&
                         stored_contexts_tell_of_loss(s->dir, a->loss, err)));
}

static bool fetch_on_worker(void *data, error *err)
{
    arrival *a = data;
    const sandbox *s = a->op->sandbox;
    presence_order order = {
        cluster_of(s->registry), sandbox_isolation(s), s->dir, a->copy, fill, a};
    return presence_remove(order.isolation, s->dir, err) && presence_ensure(&order, err);
}

/* The record then has the slot that owns the files here. */
static void on_fetched(void *data, const error *err)
{
    arrival *a = data;
    sandbox *s = a->op->sandbox;
    if (!err) {
        log_info("sandbox_arrived", "sandbox", s->id, "loss", a->loss ?: "");
        stay_note_if_level(s);
        s->stay->is_away = false;
        s->stay->loss = TAKE(a->loss);
        if (s->stay->loss)
            sandbox_audit(s, "node lost", s->stay->loss);
        operation_save(a->op, STORE_SYNCED);
    }
    finish(a, err);
}

static void fetch_files(void *data, const error *err)
{
    arrival *a = data;
    sandbox *s = a->op->sandbox;
    error why;
    if (!err && !s->version)
        s->version = template_pool_get_version(s->registry->templates, s->template_dir, &why);
    if (err || !s->version || !capacity_take_slot(s, &why))
        finish(a, err ?: &why);
    else
        cluster_work(cluster_of(s->registry), fetch_on_worker, on_fetched, a);
}

static bool install_on_worker(void *data, error *err)
{
    arrival *a = data;
    AUTO_JSON json_t *result =
        cluster_call(cluster_of(a->op->sandbox->registry), TAKE(a->template_request), -1, err);
    return result != NULL;
}

void stay_fetch(operation *op)
{
    const sandbox *s = op->sandbox;
    if (!s->stay || !s->stay->is_away)
        return;
    const char *copy =
        json_get_string(s->stay->in_bucket, "copy") ?: json_get_string(s->stay->in_bucket, "base");
    arrival *a = xalloc(sizeof *a);
    *a = (arrival){operation_await(op), .copy = copy ? xstrdup(copy) : NULL,
                   .loss = s->stay->is_current ? NULL : describe_loss(s)};
    if (s->version) {
        fetch_files(a, NULL);
        return;
    }
    a->template_request = cluster_template_request(cluster_of(s->registry), s->template_dir);
    cluster_work(cluster_of(s->registry), install_on_worker, fetch_files, a);
}

typedef struct {
    operation *op;
    operation_step launch;
} preparation;

static void launch_now(void *data, const error *err)
{
    AUTO_FREE preparation *p = data;
    p->op->is_prepared = true;
    if (err)
        capacity_leave(p->op->sandbox);
    else
        p->launch(p->op);
    operation_settle(p->op, err);
}

static void on_outdated(void *data, const error *err)
{
    /* Nothing has run after all. */
    ((preparation *)data)->op->sandbox->stay->is_current = err != NULL;
    launch_now(data, err);
}

/* If the node is lost from here on, the next must know that the copy lacks something. */
static void outdate_copy(void *data, const error *err)
{
    sandbox *s = ((preparation *)data)->op->sandbox;
    stay_note_if_level(s);
    if (err || !TAKE_VALUE(s->stay->is_current, false))
        launch_now(data, err);
    else
        stay_save(s, on_outdated, data);
}

bool stay_delays_launch(operation *op, operation_step launch)
{
    sandbox *s = op->sandbox;
    if (!s->stay || op->is_prepared)
        return false;
    bool needs_seat = seat_is_needed(s->settings.mounts);
    if (!needs_seat && !s->stay->is_current)
        return false;
    preparation *p = xalloc(sizeof *p);
    *p = (preparation){operation_await(op), launch};
    if (needs_seat)
        seat_prepare_mounts(s->owner, s->settings.mounts, outdate_copy, p);
    else
        outdate_copy(p, NULL);
    return true;
}
