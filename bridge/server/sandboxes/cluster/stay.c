#include "server/sandboxes/cluster/stay.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/cluster/templates.h"
#include "server/sandboxes/cluster/presence.h"
#include "server/sandboxes/cluster/residence.h"
#include "server/sandboxes/cluster/seat.h"
#include "server/sandboxes/quota.h"
#include "server/sandboxes/record.h"
#include "server/sandboxes/supervision.h"

#include <sodium.h>
#include <sys/param.h>

enum { FORMAT_VERSION = 1 };

struct stay *stay_new(const registry *r)
{
    if (!cluster_of(r))
        return NULL;
    struct stay *stay = xalloc(sizeof *stay);
    stay->in_bucket = json_object();
    stay->used_ms = clock_monotonic_ms();
    stay->stores_at_ms =
        stay->used_ms + cluster_get_options(cluster_of(r))->store_s * INT64_C(1000);
    return stay;
}

void stay_free(struct stay *stay)
{
    if (!stay)
        return;
    json_decref(stay->in_bucket);
    free(stay->loss);
    free(stay);
}

/* A hash, since the text is a caller's, and can be of any length. */
json_t *stay_label(const char *sort, const char *name, const json_t *value)
{
    AUTO_JSON json_t *whole = json_pack("[s o O?]", sort, json_from_text(span_of(name)), value);
    AUTO_BUFFER buffer text = {0};
    json_write(&text, whole);
    unsigned char hash[crypto_generichash_BYTES_MIN];
    crypto_generichash(hash, sizeof hash, (const unsigned char *)text.data, text.len, NULL, 0);
    char hex[2 * sizeof hash + 1];
    return json_string(sodium_bin2hex(hex, sizeof hex, hash, sizeof hash));
}

static json_t *labels_of(const sandbox *s)
{
    json_t *labels = json_pack("[o]", stay_label("origin", s->origin, NULL));
    const char *key;
    json_t *value;
    json_object_foreach (s->settings.metadata, key, value)
        json_array_append_new(labels, stay_label("metadata", key, value));
    const json_t *contexts = json_object_get(s->stay->in_bucket, "contexts");
    for (size_t i = 0; i < json_array_size(contexts); i++)
        json_array_append_new(
            labels, stay_label("context", json_string_value(json_array_get(contexts, i)), NULL));
    /* The statements themselves look for these two. */
    for (size_t i = 0; i < json_array_size(s->settings.mounts); i++) {
        const char *name = json_get_string(json_array_get(s->settings.mounts, i), "volume");
        if (name)
            json_array_append_new(
                labels, json_sprintf("volume:%s/%s", team_stored_name(s->owner->team) ?: "", name));
    }
    const char *base = json_get_string(s->stay->in_bucket, "base");
    if (base)
        json_array_append_new(labels,
                              json_sprintf("base:%.*s", (int)(basename(base) - base) - 1, base));
    return labels;
}

/* Without a node, one that had processes needs another at once, if only to say that it sleeps. */
static json_t *due_of(const sandbox *s)
{
    int64_t due_ms = s->state == SANDBOX_HIBERNATED ? sandbox_expires_ms(s) : 1;
    if (team_is_deleted(s->owner->team))
        return json_integer(0);
    return due_ms > 0 ? json_integer(due_ms) : NULL;
}

static json_t *row_of(const sandbox *s)
{
    int64_t used[QUOTA_COUNT] = {0};
    quota_add_use(s, used);
    json_t *uses = json_array();
    for (team_quota q = 0; q <= QUOTA_DISK_MB; q++)
        json_array_append_new(uses, json_integer(used[q]));
    return json_pack(
        "{ss si sI so* so* so so so* ss sO* so* sb}", "team", team_name(s->owner->team), "state",
        s->state, "created_us", (json_int_t)s->created_us, "asleep_ms",
        s->state == SANDBOX_RUNNING ? NULL : json_integer(s->state_since_ms), "due_ms", due_of(s),
        "uses", uses, "labels", labels_of(s), "order_key",
        s->idempotency_key ? residence_order_key(s->owner, s->idempotency_key) : NULL, "token",
        s->access_token, "holder", json_object_get(s->stay->in_bucket, "holder"), "seat",
        seat_is_needed(s->settings.mounts) ? seat_id(s->owner, SEAT_VOLUMES) : NULL, "releases",
        s->stay->releases);
}

void stay_write_record(const sandbox *s, json_t *record)
{
    if (!s->stay)
        return;
    json_t *stored =
        json_pack("{si sb}", "version", FORMAT_VERSION, "is_current", s->stay->is_current);
    json_object_update_missing(stored, s->stay->in_bucket);
    json_object_update_new(record, json_pack("{so so}", "stay", stored, "row", row_of(s)));
}

void stay_read_record(sandbox *s, const json_t *record)
{
    if (!s->stay)
        return;
    json_object_update(s->stay->in_bucket, json_object_get(record, "stay"));
    s->stay->is_current = json_is_true(json_object_get(s->stay->in_bucket, "is_current"));
}

void stay_localise(const registry *r, json_t *record)
{
    const char *dir = json_get_string(record, "template_dir") ?: "";
    json_object_set_new(record, "template_dir", cluster_own_template_dir(cluster_of(r), dir));
    json_object_del(record, "uid_slot");
}

/* The slot of one that had not arrived is that of the node before. */
void stay_resume(sandbox *s)
{
    if (!s->stay || presence_check(s->dir))
        return;
    s->stay->is_away = true;
    s->uid_slot = 0;
    AUTO_JSON json_t *dir = cluster_own_template_dir(cluster_of(s->registry), s->template_dir);
    free(TAKE_VALUE(s->template_dir, xstrdup(json_string_value(dir))));
}

void stay_build_on(sandbox *s, const json_t *snapshot_in_bucket)
{
    if (s->stay)
        json_object_set(s->stay->in_bucket, "base", json_object_get(snapshot_in_bucket, "copy"));
}

/* It has much that its base has not, so it is stored at once. */
void stay_fork_from(sandbox *s, const sandbox *parent)
{
    if (!s || !s->stay)
        return;
    json_object_set(s->stay->in_bucket, "base", json_object_get(parent->stay->in_bucket, "base"));
    s->stay->stores_at_ms = 0;
}

static int64_t stored_ms(const sandbox *s)
{
    return json_get_integer(s->stay->in_bucket, "stored_ms", s->created_us / 1000);
}

static bool is_level(const sandbox *s)
{
    return s->stay->is_current || s->stay->is_away ||
           (s->state == SANDBOX_PAUSED && stored_ms(s) > s->state_since_ms);
}

int64_t stay_lag_ms(const sandbox *s)
{
    return is_level(s) ? 0 : clock_epoch_ms() - MAX(stored_ms(s), s->stay->level_ms);
}

void stay_note_if_level(sandbox *s)
{
    if (s->stay && is_level(s))
        s->stay->level_ms = clock_epoch_ms();
}

bool stay_check_here(const sandbox *s, error *err)
{
    return !s->stay || !s->stay->has_moved ||
           error_set(err, ERR_OUTAGE, "sandbox %s has just moved to another node; try again",
                     s->id);
}

void stay_save(sandbox *s, store_done done, void *data)
{
    error err = {ERR_NOT_FOUND, "the sandbox was not found: it was killed"};
    if (s->state != SANDBOX_KILLED && stay_check_here(s, &err)) {
        AUTO_JSON json_t *record = record_from_sandbox(s);
        store_write(s->registry->store, SANDBOX_RECORD_KIND, s->id, record, STORE_SYNCED, done,
                    data);
    } else if (done) {
        done(data, &err);
    }
}

static void ignore_outcome(void *data, const error *err)
{
    (void)data, (void)err;
}

void stay_forget(sandbox *s)
{
    if (s->stay)
        store_write(s->registry->store, SANDBOX_RECORD_KIND, s->id, NULL, STORE_SYNCED,
                    ignore_outcome, NULL);
}

void stay_note_departure(sandbox *s)
{
    if (s->stay)
        json_object_set_new(s->registry->node->departing, s->id, json_integer((intptr_t)s));
}

void stay_note_operation_end(const operation *op)
{
    sandbox *s = op->sandbox;
    if (!s->stay)
        return;
    json_t *departing = s->registry->node->departing;
    if (STAILQ_EMPTY(&s->operations) && json_get_integer(departing, s->id, 0) == (intptr_t)s)
        json_object_del(departing, s->id);
    /* Its record claims more of the quotas than it got. */
    if (op->is_admitted && operation_failed(op) && s->state != SANDBOX_RUNNING)
        stay_save(s, NULL, NULL);
}

static bool remove_on_worker(void *data, error *err)
{
    const sandbox *s = ((const operation *)data)->sandbox;
    return presence_remove(sandbox_isolation(s), s->dir, err);
}

static void remove_files(operation *op)
{
    operation_work(op, remove_on_worker);
}

static void log_failure(void *data, json_t *result, const error *err)
{
    (void)result;
    if (err)
        log_error("files_not_removed", "sandbox", sandbox_id(data), "cause", err->message);
}

void stay_discard(sandbox *s)
{
    static const operation_plan plan = {
        .finally = {supervision_stop, supervision_clear, remove_files}};
    s->stay->has_moved = true;
    stay_note_departure(s);
    operation_start(s, &plan, (operation_input){0}, log_failure, s);
    registry_remove(s);
}

char *stay_take_loss(sandbox *s)
{
    return s->stay ? TAKE(s->stay->loss) : NULL;
}

bool sandbox_has_moved(const sandbox *s)
{
    return s->stay && s->stay->has_moved;
}
