#include "server/api/auditing.h"

#include "base/alloc.h"
#include "server/api/auth.h"
#include "server/sandboxes/volume.h"

static void record(api_request *request, const sandbox *s, const char *detail, bool once_an_hour)
{
    char action[128];
    snprintf(action, sizeof action, "%s %s", request->route->method, request->route->pattern);
    /* The owner is told also of what the operator does to its sandbox. */
    const scope *owner = s ? sandbox_owner(s) : request->scope;
    audit_add(request->api->audit, owner ? scope_team(owner) : key_team(request->key),
              &(audit_entry){action, key_id(request->key), s ? sandbox_id(s) : NULL,
                             http_status(request->http), detail, once_an_hour});
    request->is_audited = true;
}

void api_audit(api_request *request, const sandbox *s, const char *detail)
{
    record(request, s, detail, false);
}

static void note_volume_call(api_request *request)
{
    const volume *v = volume_find(request->scope, http_param(request->http, "volume"), NULL);
    AUTO_FREE char *detail =
        v ? xasprintf("%s %s", volume_id(v), http_query(request->http, "path") ?: "") : NULL;
    if (v)
        api_audit(request, NULL, detail);
}

void auditing_note_start(api_request *request)
{
    api_access access = request->route->access;
    /* The console asks for these lists every second. */
    bool lists = request->route->takes_sleeper && strcmp(request->route->method, "GET") == 0 &&
                 !strchr(request->route->pattern, '{');
    if (auth_opens_sandbox(access))
        record(request, request->sandbox, http_query(request->http, "path"), lists);
    else if (access == ACCESS_VOLUME)
        note_volume_call(request);
}

static bool only_looks(const api_request *request)
{
    return strcmp(request->route->method, "GET") == 0 && http_status(request->http) != 101 &&
           !strstr(request->route->pattern, "/export");
}

void auditing_note_end(api_request *request)
{
    if (!request->key || request->is_audited)
        return;
    int status = http_status(request->http);
    /* An ended key or a flood would otherwise write as much as it liked. */
    bool was_turned_away = !request->scope || (status == 429 && !request->admitted_to &&
                                               !team_is_operator(key_team(request->key)));
    if (only_looks(request) && !was_turned_away && status != 403)
        return;
    /* A path that was refused may hold anything, even a key that was pasted in by mistake. That
     * of a public route holds its token. */
    bool names_other = !request->sandbox && strchr(request->route->pattern, '{') && status < 300 &&
                       request->route->access != ACCESS_PUBLIC;
    record(request, request->sandbox, names_other ? http_path(request->http) : NULL,
           was_turned_away);
}
