#include "server/api/auditing.h"

#include "server/api/auth.h"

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

void auditing_note_start(api_request *request)
{
    api_access access = request->route->access;
    if (auth_opens_sandbox(access))
        api_audit(request, request->sandbox, http_query(request->http, "path"));
    else if (access == ACCESS_VOLUME)
        api_audit(request, NULL, http_path(request->http));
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
    /* A path that was refused may hold anything, even a key that was pasted in by mistake. */
    bool names_other = !request->sandbox && strchr(request->route->pattern, '{') && status < 300;
    record(request, request->sandbox, names_other ? http_path(request->http) : NULL,
           was_turned_away);
}
