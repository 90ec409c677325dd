#include "server/api/ports.h"

#include "base/alloc.h"
#include "protocol/desktop.h"
#include "server/api/auth.h"
#include "server/api/port_pass.h"
#include "server/api/proxy/proxy.h"
#include "server/api/stream_call.h"
#include "server/sandboxes/call.h"
#include "server/sandboxes/lifecycle.h"

#include <ctype.h>
#include <strings.h>

/* Where E2B's SDKs look for the files, commands and cells that the API itself serves. */
enum { E2B_FILES_PORT = 49983, E2B_CELLS_PORT = 49999 };

/* A request on its way to a connection inside the sandbox. */
typedef struct {
    const api *api;
    http_request *http;
    sandbox *sandbox;
    long port;
    bool only_to_stream; /* it has no token, but a desktop's stream asks for a password itself */
    stream_call *dial;
} visit;

static bool parse_host(const char *host, const char *domain, long *port, char id[SANDBOX_ID_SIZE])
{
    char *dash;
    *port = strtol(host, &dash, 10);
    if (!isdigit((unsigned char)host[0]) || *dash != '-')
        return false;
    const char *label = dash + 1;
    size_t label_len = strcspn(label, ".");
    if (label_len >= SANDBOX_ID_SIZE || !label[label_len])
        return false;
    for (size_t i = 0; i < label_len; i++)
        id[i] = (char)tolower((unsigned char)label[i]);
    id[label_len] = '\0';

    const char *rest = label + label_len + 1;
    size_t domain_len = strcspn(domain, ":");
    return strcspn(rest, ":") == domain_len && strncasecmp(rest, domain, domain_len) == 0;
}

/* With no domain of the operator's, one person on one machine is meant, and a browser needs no
 * token. A team is never that person. */
static bool is_open_to_all(const api *a, const sandbox *s, long port)
{
    if (port == DESKTOP_BROWSER_PORT && sandbox_has_desktop(s))
        return false;
    sandbox_ports ports = sandbox_get_ports(s);
    return ports == SANDBOX_PORTS_PUBLIC || (ports == SANDBOX_PORTS_UNSET && a->domain_is_local &&
                                             team_is_operator(scope_team(sandbox_owner(s))));
}

/* E2B's desktop SDKs give a browser a URL with no token in it. Such a visit wakes nothing. */
static bool may_have_open_stream(const sandbox *s)
{
    return sandbox_has_desktop(s) && sandbox_get_ports(s) != SANDBOX_PORTS_PRIVATE &&
           sandbox_is_ready(s);
}

static void ask_for_token(http_request *http)
{
    http_reply_error(http, 403, "this port needs the sandbox's token in " TRAFFIC_HEADER);
}

static bool is_credential(const visit *v, const http_field *header)
{
    const char *last_word = strrchr(header->value, ' ');
    const char *value = last_word ? last_word + 1 : header->value;
    return strcasecmp(header->name, TRAFFIC_HEADER) == 0 ||
           auth_is_secret(v->api, v->sandbox, value);
}

static char *without_credentials(const void *data, const http_field *header)
{
    if (is_credential(data, header))
        return NULL;
    return strcasecmp(header->name, "Cookie") == 0 ? port_pass_remove(header->value)
                                                   : xstrdup(header->value);
}

static void visit_free(visit *v)
{
    sandbox_unref(v->sandbox);
    free(v);
}

static void turn_away(visit *v, const error *why)
{
    http_reply_error(v->http, 502, "cannot reach port %ld of sandbox %s: %s", v->port,
                     sandbox_id(v->sandbox), why->message);
    visit_free(v);
}

/* E2B's SDKs look for these words. */
static void report_closed_port(visit *v)
{
    AUTO_JSON json_t *reply = json_pack("{s:i, s:s, s:s, s:i}", "code", 502, "message",
                                        "The sandbox is running but port is not open", "sandboxId",
                                        sandbox_id(v->sandbox), "port", (int)v->port);
    http_reply_json(v->http, 502, reply);
    visit_free(v);
}

static void on_dialled(void *data, int socket, const json_t *answer)
{
    (void)answer;
    visit *v = data;
    proxy_start(v->http, socket, without_credentials, v);
    visit_free(v);
}

static void on_dial_failed(void *data, const error *why, bool was_refused)
{
    visit *v = data;
    if (why->code == ERR_DENIED && v->only_to_stream) {
        ask_for_token(v->http);
        visit_free(v);
    } else if (was_refused && why->code == ERR_UNAVAILABLE) {
        report_closed_port(v);
    } else {
        turn_away(v, why);
    }
}

static void on_disconnect(void *data)
{
    visit *v = data;
    stream_call_free(v->dial);
    http_abort(v->http);
    visit_free(v);
}

static void on_awake(void *data, json_t *result, const error *failure)
{
    (void)result;
    static const stream_call_handlers dialling = {on_dialled, on_dial_failed};
    static const http_events waiting = {.on_disconnect = on_disconnect};
    visit *v = data;
    error err;
    int socket = failure ? -1 : sandbox_connect(v->sandbox, SANDBOX_INIT, &err);
    if (socket < 0) {
        turn_away(v, failure ? failure : &err);
        return;
    }
    AUTO_JSON json_t *call = json_pack(
        "{s:s, s:i}", "op", v->only_to_stream ? "dial_stream" : "dial", "port", (int)v->port);
    v->dial = stream_call_start(v->api->loop, socket, call, &dialling, v);
    http_watch(v->http, &waiting, v);
}

static void note_visit(const api *a, http_request *http, const sandbox *s, const team_key *key,
                       long port)
{
    if (!key)
        return;
    http_set_tag(http, key);
    char number[sizeof "65535"];
    snprintf(number, sizeof number, "%u", (uint16_t)port);
    audit_add(
        a->audit, scope_team(sandbox_owner(s)),
        &(audit_entry){"port", key_id(key), sandbox_id(s), .detail = number, .once_an_hour = true});
}

static bool find_port(const api *a, const http_request *http, long *port, char id[SANDBOX_ID_SIZE])
{
    const char *host = http_header(http, "Host");
    return host && parse_host(host, a->domain, port, id) &&
           !((*port == E2B_FILES_PORT || *port == E2B_CELLS_PORT) &&
             http_header(http, "E2b-Sandbox-Id"));
}

bool ports_find_sandbox(const api *a, const http_request *http, char id[SANDBOX_ID_SIZE])
{
    long port;
    return find_port(a, http, &port, id);
}

bool ports_claim(api *a, http_request *http)
{
    long port;
    char id[SANDBOX_ID_SIZE];
    if (!find_port(a, http, &port, id))
        return false;

    const team_key *key;
    sandbox *s = auth_find_sandbox(a, http, id, &key) ?: auth_find_public(a, id);
    if (s && !key)
        key = port_pass_check(a, http, s, port);
    if (port < 1 || port > UINT16_MAX) {
        http_reply_error(http, 400, "a port is a number from 1 to 65535");
    } else if (!s) {
        http_reply_error(http, 502, "sandbox %s was not found", id);
    } else if (!key && !is_open_to_all(a, s, port) && !may_have_open_stream(s)) {
        ask_for_token(http);
    } else if (!port_pass_redeem(http)) {
        note_visit(a, http, s, key, port);
        visit *v = xalloc(sizeof *v);
        *v = (visit){.api = a, .http = http, .sandbox = sandbox_ref(s), .port = port};
        v->only_to_stream = !key && !is_open_to_all(a, s, port);
        lifecycle_ensure_running(s, on_awake, v);
    }
    return true;
}
