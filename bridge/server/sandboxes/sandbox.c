#include "server/sandboxes/private.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "base/log.h"
#include "server/sandboxes/capacity.h"
#include "server/sandboxes/cluster/stay.h"
#include "server/sandboxes/expiry.h"
#include "server/sandboxes/meter.h"
#include "server/sandboxes/record.h"

#include <assert.h>

sandbox *sandbox_new(scope *owner, const char *id)
{
    registry *r = owner->registry;
    sandbox *s = xalloc(sizeof *s);
    snprintf(s->id, sizeof s->id, "%s", id);
    s->registry = r;
    s->owner = owner;
    LIST_INSERT_HEAD(&owner->sandboxes, s, owner_link);
    s->dir = xasprintf("%s/" SANDBOXES_FOLDER "/%s", r->config->state_dir, id);
    s->references = 1;
    s->stay = stay_new(r);
    STAILQ_INIT(&s->operations);
    return s;
}

sandbox *sandbox_ref(sandbox *s)
{
    s->references++;
    return s;
}

void sandbox_unref(sandbox *s)
{
    if (!s || --s->references > 0)
        return;
    assert(!s->listed && STAILQ_EMPTY(&s->operations));
    LIST_REMOVE(s, owner_link);
    peer_free(s->watch);
    peer_free(s->spare);
    capacity_leave(s);
    capacity_release_slot(s);
    pooled_template_release(s->version);
    record_release_settings(&s->settings);
    free(s->dir);
    free(s->origin);
    free(s->template_dir);
    free(s->idempotency_key);
    free(s->order_digest);
    free(s->usage);
    stay_free(s->stay);
    free(s->lost_memory);
    explicit_bzero(s, sizeof *s);
    free(s);
}

void sandbox_audit(const sandbox *s, const char *action, const char *detail)
{
    audit_add(s->registry->audit, s->owner->team,
              &(audit_entry){action, .sandbox_id = s->id, .detail = detail});
}

void sandbox_set_state(sandbox *s, sandbox_state state)
{
    if (s->state == state || s->state == SANDBOX_KILLED)
        return;
    log_info("sandbox_state", "sandbox", s->id, "from", sandbox_state_name(s->state), "to",
             sandbox_state_name(state));
    sandbox_audit(s, sandbox_state_name(state), NULL);
    meter_charge_time(s);
    stay_note_if_level(s);
    /* One that was parked fell asleep then, and its retention counts from then. */
    if (!TAKE_VALUE(s->is_parked, false) || state != SANDBOX_HIBERNATED)
        s->state_since_ms = clock_epoch_ms();
    s->state = state;
    s->registry->counts.entered[state]++;
    expiry_schedule(s);
}

void sandbox_set_timeout(sandbox *s, int64_t timeout_s)
{
    s->timeout_s = timeout_s;
    s->deadline_ms = timeout_s > 0 ? clock_epoch_ms() + timeout_s * 1000 : 0;
    expiry_schedule(s);
}

const char *sandbox_id(const sandbox *s)
{
    return s->id;
}

sandbox_state sandbox_get_state(const sandbox *s)
{
    return s->state;
}

const char *sandbox_state_name(sandbox_state state)
{
    static const char *const names[] = {
        [SANDBOX_RUNNING] = "running",
        [SANDBOX_PAUSED] = "paused",
        [SANDBOX_HIBERNATED] = "hibernated",
        [SANDBOX_KILLED] = "killed",
    };
    return names[state];
}

const sandbox_settings *sandbox_get_settings(const sandbox *s)
{
    return &s->settings;
}

void sandbox_replace_env(sandbox *s, json_t *env)
{
    json_decref(s->settings.env);
    s->settings.env = env;
}

const char *sandbox_origin(const sandbox *s)
{
    return s->origin;
}

const template *sandbox_template(const sandbox *s)
{
    return s->version ? pooled_template_get(s->version) : NULL;
}

const char *sandbox_dir(const sandbox *s)
{
    return s->dir;
}

bool sandbox_is_held(const sandbox *s)
{
    bool is_hibernated = s->state == SANDBOX_HIBERNATED;
    return (s->state == SANDBOX_PAUSED && !s->is_parked) ||
           (is_hibernated && s->settings.expiry != SANDBOX_EXPIRY_PARK);
}

bool sandbox_is_parked(const sandbox *s)
{
    return s->is_parked;
}

int64_t sandbox_created_us(const sandbox *s)
{
    return s->created_us;
}

int64_t sandbox_state_since_ms(const sandbox *s)
{
    return s->state_since_ms;
}

int64_t sandbox_timeout_s(const sandbox *s)
{
    return s->timeout_s;
}

int64_t sandbox_deadline_ms(const sandbox *s)
{
    return s->deadline_ms;
}

int64_t sandbox_expires_ms(const sandbox *s)
{
    int64_t retention_s = s->settings.retention_s;
    switch (s->state) {
    case SANDBOX_RUNNING:
        return s->deadline_ms;
    case SANDBOX_PAUSED:
    case SANDBOX_HIBERNATED:
        return retention_s > 0 ? s->state_since_ms + retention_s * 1000 : 0;
    case SANDBOX_KILLED:
        break;
    }
    return 0;
}

const char *sandbox_access_token(const sandbox *s)
{
    return s->access_token;
}

const char *sandbox_traffic_token(const sandbox *s)
{
    return s->traffic_token;
}

sandbox_ports sandbox_get_ports(const sandbox *s)
{
    const json_t *is_public = json_object_get(s->settings.network, "public");
    if (!json_is_boolean(is_public))
        return SANDBOX_PORTS_UNSET;
    return json_is_true(is_public) ? SANDBOX_PORTS_PUBLIC : SANDBOX_PORTS_PRIVATE;
}

bool sandbox_is_ready(const sandbox *s)
{
    return s->state == SANDBOX_RUNNING && s->watch && STAILQ_EMPTY(&s->operations);
}

bool sandbox_is_asleep(const sandbox *s)
{
    return (s->state == SANDBOX_PAUSED || s->state == SANDBOX_HIBERNATED) &&
           STAILQ_EMPTY(&s->operations);
}

bool sandbox_saves_memory(const sandbox *s)
{
    return s->settings.isolation == ISOLATION_GVISOR;
}

bool sandbox_has_desktop(const sandbox *s)
{
    const template *t = sandbox_template(s);
    return t && template_has_desktop(t);
}

bool sandbox_is_taken_over(const sandbox *s)
{
    return s->is_taken_over;
}

void sandbox_set_taken_over(sandbox *s, bool is_taken_over)
{
    s->is_taken_over = is_taken_over;
}

bool sandbox_sleeps_whole(const sandbox *s)
{
    return sandbox_is_asleep(s) && (s->watch || s->was_saved);
}

bool sandbox_is_down(const sandbox *s)
{
    return s->state == SANDBOX_RUNNING && !s->watch && STAILQ_EMPTY(&s->operations);
}

unsigned sandbox_boots(const sandbox *s)
{
    return s->boots;
}

const char *sandbox_lost_memory(const sandbox *s)
{
    return s->lost_memory;
}

bool sandbox_has_supervisor(const sandbox *s)
{
    return s->watch != NULL;
}
