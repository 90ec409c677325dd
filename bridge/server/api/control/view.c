#include "server/api/control/view.h"

#include "base/clock.h"
#include "server/api/control/mounts.h"
#include "server/api/control/passage.h"

/* The SDKs need an end, and some cannot hold a later one in every time zone. */
#define NO_DEADLINE "9999-12-30T00:00:00Z"

json_t *view_time(int64_t epoch_us)
{
    char text[CLOCK_TEXT_SIZE];
    return json_string(clock_format_us(epoch_us, text));
}

static json_t *basics(const sandbox *s)
{
    const sandbox_limits *limits = &sandbox_get_settings(s)->limits;
    return json_pack("{ss ss ss ss# ss si si ss}", "sandboxID", sandbox_id(s), "templateID",
                     sandbox_origin(s), "alias", sandbox_origin(s), "clientID", sandbox_id(s),
                     SANDBOX_NODE_ID_LEN, "envdVersion", ENVD_VERSION, "cpuCount",
                     limits->cpu_count, "memoryMB", limits->memory_mb, "isolation",
                     isolation_kind_name(sandbox_get_settings(s)->isolation));
}

json_t *view_handle(const api_request *request, const sandbox *s)
{
    json_t *view = basics(s);
    json_object_update_new(view, json_pack("{so so ss}", "envdAccessToken",
                                           api_token(request, sandbox_access_token(s)),
                                           "trafficAccessToken",
                                           api_token(request, sandbox_traffic_token(s)), "domain",
                                           request->api->domain));
    if (sandbox_lost_memory(s))
        json_object_set_new(view, "notKept",
                            json_pack("[{sn sn so}]", "contextID", "name", "reason",
                                      json_from_text(span_of(sandbox_lost_memory(s)))));
    return view;
}

/* A sandbox that sleeps ended its last run when it fell asleep. */
static json_t *end_of_run(const sandbox *s)
{
    if (sandbox_get_state(s) != SANDBOX_RUNNING)
        return view_time(sandbox_state_since_ms(s) * 1000);
    int64_t deadline_ms = sandbox_deadline_ms(s);
    return deadline_ms > 0 ? view_time(deadline_ms * 1000) : json_string(NO_DEADLINE);
}

json_t *view_summary(const sandbox *s)
{
    const sandbox_settings *settings = sandbox_get_settings(s);
    sandbox_state state = sandbox_get_state(s);
    bool running = state == SANDBOX_RUNNING;
    bool retained = settings->retention_s > 0;
    json_t *view = basics(s);
    json_object_update_new(
        view,
        json_pack("{ss ss sb so so so sb si sO so? so?}", "state", running ? "running" : "paused",
                  "lifecycleState", sandbox_state_name(state), "parked", sandbox_is_parked(s),
                  "startedAt", view_time(sandbox_created_us(s)), "stateSince",
                  view_time(sandbox_state_since_ms(s) * 1000), "endAt", end_of_run(s),
                  "hasDeadline", sandbox_deadline_ms(s) > 0, "diskSizeMB", settings->limits.disk_mb,
                  "metadata", settings->metadata, "pausedRetentionSeconds",
                  retained ? json_integer(settings->retention_s) : NULL, "expiresAt",
                  retained && !running ? view_time(sandbox_expires_ms(s) * 1000) : NULL));
    json_object_set_new(view, "team", json_string(team_name(scope_team(sandbox_owner(s)))));
    json_object_set_new(view, "forkedFrom",
                        *settings->parent_id ? json_string(settings->parent_id) : json_null());
    json_object_set_new(view, "desktop", json_boolean(sandbox_has_desktop(s)));
    json_object_set_new(view, "volumeMounts", mounts_view_volumes(settings->mounts));
    return view;
}

json_t *view_details(const api_request *request, const sandbox *s)
{
    const sandbox_settings *settings = sandbox_get_settings(s);
    const json_t *network = settings->network;
    json_t *view = view_summary(s);
    json_object_update_new(
        view, json_pack("{so ss sO? s{sO* sO* sO*} s{sb ss}}", "envdAccessToken",
                        api_token(request, sandbox_access_token(s)), "domain", request->api->domain,
                        "allowInternetAccess", json_object_get(network, "internet"), "network",
                        "allowOut", json_object_get(network, "allow"), "denyOut",
                        json_object_get(network, "deny"), "allowPublicTraffic",
                        json_object_get(network, "public"), "lifecycle", "autoResume",
                        settings->auto_resume, "onTimeout",
                        settings->expiry == SANDBOX_EXPIRY_KILL ? "kill" : "pause"));
    json_object_update_new(json_object_get(view, "network"), passage_view(s));
    json_object_set_new(view, "mounts", mounts_view(settings->mounts));
    return view;
}

json_t *view_not_kept(const json_t *not_kept)
{
    json_t *view = json_array();
    for (size_t i = 0; i < json_array_size(not_kept); i++) {
        const json_t *loss = json_array_get(not_kept, i);
        json_array_append_new(view, json_pack("{sO? sO? sO?}", "contextID",
                                              json_object_get(loss, "context_id"), "name",
                                              json_object_get(loss, "name"), "reason",
                                              json_object_get(loss, "reason")));
    }
    return view;
}
