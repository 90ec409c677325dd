/* Seeing and pruning the disk that sandboxes, snapshots and volumes hold. */
#include "server/sandboxes/disk.h"

#include "base/clock.h"
#include "server/api/control/view.h"
#include "server/sandboxes/batch.h"
#include "server/sandboxes/lifecycle.h"
#include "server/sandboxes/snapshot.h"
#include "server/sandboxes/volume.h"

/* Keeps rows as the request's state. Each has a "dir" until disk_measure makes that its "bytes". */
static void measure(api_request *request, json_t *report, sandbox_done done)
{
    api_keep_json(request, report);
    AUTO_JSON json_t *rows = json_copy(json_object_get(report, "sandboxes"));
    json_array_extend(rows, json_object_get(report, "snapshots"));
    json_array_extend(rows, json_object_get(report, "volumes"));
    disk_measure(request->scope, rows, done, request);
}

static json_t *sandbox_row(const sandbox *s)
{
    return json_pack("{ss ss ss so ss}", "sandboxID", sandbox_id(s), "templateID",
                     sandbox_origin(s), "lifecycleState", sandbox_state_name(sandbox_get_state(s)),
                     "stateSince", view_time(sandbox_state_since_ms(s) * 1000), "dir",
                     sandbox_dir(s));
}

static json_int_t total_of(const json_t *rows, const char *key)
{
    json_int_t total = 0;
    for (size_t i = 0; i < json_array_size(rows); i++)
        total += json_get_integer(json_array_get(rows, i), key, 0);
    return total;
}

static void reply_with_report(void *data, json_t *rows, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    json_t *report = request->state;
    json_object_set_new(report, "usedBytes", json_integer(total_of(rows, "bytes")));
    json_object_set_new(report, "freeBytes",
                        json_integer((json_int_t)disk_free_bytes(request->scope)));
    api_reply(request, 200, json_incref(report));
}

static void show(api_request *request)
{
    const scope *sc = request->scope;
    json_t *sandboxes = json_array();
    json_t *snapshots = json_array();
    for (const sandbox *s = NULL; (s = scope_next(sc, s));)
        json_array_append_new(sandboxes, sandbox_row(s));
    for (const snapshot *snap = NULL; (snap = snapshot_next(sc, snap));)
        json_array_append_new(snapshots, json_pack("{ss ss}", "snapshotID", snapshot_id(snap),
                                                   "dir", snapshot_dir(snap)));
    json_t *volumes = json_array();
    for (const volume *v = NULL; (v = volume_next(sc, v));)
        json_array_append_new(volumes, json_pack("{ss ss ss}", "volumeID", volume_id(v), "name",
                                                 volume_name(v), "dir", volume_dir(v)));
    measure(
        request,
        json_pack("{so so so}", "sandboxes", sandboxes, "snapshots", snapshots, "volumes", volumes),
        reply_with_report);
}

static bool is_old(const api_request *request, const sandbox *s)
{
    int64_t age_ms = json_get_integer(request->body, "olderThanSeconds", 0) * 1000;
    return sandbox_is_asleep(s) && sandbox_state_since_ms(s) <= clock_epoch_ms() - age_ms;
}

static void reply_with_pruned(void *data, const batch *killed)
{
    api_request *request = data;
    json_t *rows = json_object_get(request->state, "sandboxes");
    if (batch_failure(killed))
        api_fail(request, batch_failure(killed));
    else
        api_reply(request, 200,
                  json_pack("{sO sI}", "sandboxes", rows, "freedBytes",
                            total_of(rows, "bytes") - total_of(rows, "sharedBytes")));
}

/* One may have been woken while it was measured, so each is judged again and killed on the spot. */
static void kill_those_still_old(void *data, json_t *rows, const error *err)
{
    api_request *request = data;
    if (err) {
        api_fail(request, err);
        return;
    }
    bool dry_run = json_is_true(json_object_get(request->body, "dryRun"));
    json_t *pruned = json_array();
    batch *doomed = batch_new(BATCH_ALL_AT_ONCE);
    for (size_t i = 0; i < json_array_size(rows); i++) {
        json_t *row = json_array_get(rows, i);
        sandbox *s = scope_find(request->scope, json_get_string(row, "sandboxID"), NULL);
        if (!s || !is_old(request, s))
            continue;
        json_array_append(pruned, row);
        if (dry_run)
            continue;
        api_audit(request, s, NULL);
        batch_add(doomed, s);
    }
    json_object_set_new(request->state, "sandboxes", pruned);
    batch_run(doomed, lifecycle_kill, reply_with_pruned, request);
}

static void prune(api_request *request)
{
    int64_t age_s = -1;
    bool dry_run;
    error err;
    if (!api_check_fields(request->body, (const char *[]){"olderThanSeconds", "dryRun", NULL},
                          &err) ||
        !json_field_integer(request->body, "olderThanSeconds", 0, SANDBOX_MAX_TIMEOUT_S, &age_s,
                            &err) ||
        !json_field_bool(request->body, "dryRun", &dry_run, &err)) {
        api_fail(request, &err);
        return;
    }
    if (age_s < 0) {
        api_refuse(request, ERR_INVALID, "olderThanSeconds is missing");
        return;
    }
    json_t *rows = json_array();
    for (const sandbox *s = NULL; (s = scope_next(request->scope, s));) {
        if (is_old(request, s))
            json_array_append_new(rows, sandbox_row(s));
    }
    measure(request, json_pack("{so}", "sandboxes", rows), kill_those_still_old);
}

static const api_route routes[] = {
    {"GET", "/disk", .handler = show},
    {"POST", "/disk/prune", .handler = prune},
};

API_SURFACE(routes);
