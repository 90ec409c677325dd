#include "server/api/auth.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "server/api/signed_url.h"
#include "server/sandboxes/volume.h"

#include <sodium.h>
#include <strings.h>

#define ACCESS_HEADER "X-Access-Token"
#define TOKEN_PROTOCOL "token."
#define TEAM_HEADER "Cellbridge-Team"

enum { MAX_EXPIRY_LEN = 32 };

static bool matches(const char *given, const char *secret)
{
    size_t len = strlen(secret);
    return given && strlen(given) == len && sodium_memcmp(given, secret, len) == 0;
}

static const char *authorization(const http_request *http)
{
    static const char *const schemes[] = {"Bearer ", "token "};
    const char *value = http_header(http, "Authorization");
    for (size_t i = 0; value && i < ARRAY_LEN(schemes); i++) {
        if (strncasecmp(value, schemes[i], strlen(schemes[i])) == 0)
            return value + strlen(schemes[i]);
    }
    return NULL;
}

/* These three find a key that has ended too. */
static const team_key *recognise(const api *a, const char *text)
{
    return matches(text, a->key) ? key_of_operator(a->keys) : key_recognise(a->keys, text);
}

static const team_key *key_in_headers(const api *a, const http_request *http)
{
    return recognise(a, http_header(http, "X-API-Key")) ?: recognise(a, authorization(http));
}

static const team_key *key_of_token(const api *a, const char *token, const char *secret,
                                    const scope *owner)
{
    if (matches(token, secret))
        return key_of_operator(a->keys);
    const team_key *k = key_named_by_token(a->keys, token);
    char expected[KEY_TOKEN_SIZE];
    return k && key_team(k) == scope_team(owner) && matches(token, key_token(k, secret, expected))
               ? k
               : NULL;
}

static const team_key *key_of_access_token(const api *a, const sandbox *s, const char *token)
{
    return key_of_token(a, token, sandbox_access_token(s), sandbox_owner(s));
}

static const team_key *key_of_traffic_token(const api *a, const sandbox *s, const char *token)
{
    return key_of_token(a, token, sandbox_traffic_token(s), sandbox_owner(s));
}

static bool accept_key(api_request *request, const team_key *k, scope *sc, error *err)
{
    request->key = k;
    request->scope = key_check_live(k, err) ? sc : NULL;
    return request->scope != NULL;
}

bool auth_accept_token(api_request *request, const char *token, const char *secret, scope *owner)
{
    const team_key *k = key_of_token(request->api, token, secret, owner);
    if (!k || !accept_key(request, k, owner, NULL))
        return false;
    http_set_tag(request->http, k);
    return true;
}

const team_key *auth_key_of_token(const api *a, const char *token, const char *secret,
                                  const scope *owner)
{
    const team_key *k = key_of_token(a, token, secret, owner);
    return k && key_check_live(k, NULL) ? k : NULL;
}

static bool check_api_key(api_request *request, const char *in_query, error *err)
{
    const api *a = request->api;
    const http_request *http = request->http;
    const team_key *k = key_in_headers(a, http) ?: recognise(a, in_query);
    if (!k && (in_query || http_header(http, "X-API-Key") || authorization(http)))
        return error_set(err, ERR_UNAUTHENTICATED, "the API key is wrong");
    if (!k)
        return error_set(err, ERR_UNAUTHENTICATED, "the API key is missing: send it as X-API-Key");
    if (!accept_key(request, k, registry_scope(a->registry, key_team(k)), err))
        return false;
    const char *acts_as = http_header(http, TEAM_HEADER);
    return !acts_as || (request->scope = scope_find_team(request->scope, acts_as, err));
}

static sandbox *find_unless_foreign(const api *a, const http_request *http, const char *id,
                                    error *err)
{
    const team_key *claimed = key_in_headers(a, http)
                                  ?: key_named_by_token(a->keys, http_header(http, ACCESS_HEADER))
                                  ?: key_named_by_token(a->keys, http_header(http, TRAFFIC_HEADER))
                                  ?: key_of_operator(a->keys);
    return scope_find(registry_scope(a->registry, key_team(claimed)), id, err);
}

sandbox *auth_find_sandbox(const api *a, const http_request *http, const char *id,
                           const team_key **key)
{
    sandbox *s = find_unless_foreign(a, http, id, NULL);
    const team_key *k = s ? key_in_headers(a, http)
                                ?: key_of_traffic_token(a, s, http_header(http, TRAFFIC_HEADER))
                                ?: key_of_access_token(a, s, http_header(http, ACCESS_HEADER))
                          : NULL;
    *key = k && key_check_live(k, NULL) ? k : NULL;
    return s;
}

sandbox *auth_find_public(const api *a, const char *id)
{
    sandbox *s = registry_find(a->registry, id, NULL);
    return s && sandbox_get_ports(s) == SANDBOX_PORTS_PUBLIC ? s : NULL;
}

bool auth_is_secret(const api *a, const sandbox *s, const char *text)
{
    return recognise(a, text) || key_of_access_token(a, s, text);
}

static bool check_tokens(api_request *request, const sandbox *s, error *err)
{
    const http_request *http = request->http;
    const char *access = http_header(http, ACCESS_HEADER);
    const char *traffic = http_header(http, TRAFFIC_HEADER);
    const team_key *of_access = key_of_access_token(request->api, s, access);
    const team_key *of_traffic = key_of_traffic_token(request->api, s, traffic);
    if (access && !of_access)
        return error_set(err, ERR_UNAUTHENTICATED, "the access token is wrong for this sandbox");
    if (traffic && !of_traffic)
        return error_set(err, ERR_DENIED, "the traffic access token is wrong for this sandbox");
    if (access || (traffic && request->route->access == ACCESS_SANDBOX_TRAFFIC))
        return accept_key(request, of_access ?: of_traffic, sandbox_owner(s), err);
    if (http_header(http, "X-API-Key") || authorization(http))
        return check_api_key(request, NULL, err) && scope_find(request->scope, sandbox_id(s), err);
    return error_set(err, ERR_UNAUTHENTICATED,
                     "the access token is missing: send it as X-Access-Token, or send the API key");
}

static sandbox *open_by_token(api_request *request, error *err)
{
    const char *id = http_header(request->http, "E2b-Sandbox-Id");
    if (!id && key_in_headers(request->api, request->http)) {
        if (check_api_key(request, NULL, err))
            error_format(err, ERR_INVALID, "name the sandbox in the header E2b-Sandbox-Id");
        return NULL;
    }
    if (!id) {
        error_format(err, ERR_UNAUTHENTICATED,
                     "send the headers E2b-Sandbox-Id and X-Access-Token");
        return NULL;
    }
    sandbox *s = find_unless_foreign(request->api, request->http, id, err);
    if (s && check_tokens(request, s, err))
        return s;
    if (err->code == ERR_NOT_FOUND)
        err->code = ERR_UNAVAILABLE;
    return NULL;
}

static const team_key *signer_of(const api *a, const signed_url *url, const char *secret,
                                 const scope *sc)
{
    if (signed_url_is_by(url, secret))
        return key_of_operator(a->keys);
    char token[KEY_TOKEN_SIZE];
    const team *owner = scope_team(sc);
    const team_key *k = key_next(owner, NULL);
    while (k && !(key_check_live(k, NULL) && signed_url_is_by(url, key_token(k, secret, token))))
        k = key_next(owner, k);
    return k;
}

/* It is hashed anew with each token, and could be padded with zeros. */
static bool has_long_expiry(const http_request *http)
{
    return strlen(http_query(http, "signature_expiration") ?: "") > MAX_EXPIRY_LEN;
}

static bool read_signature(const http_request *http, signed_url *url)
{
    signed_url_grant grant = {
        .path = http_query(http, "path") ?: "",
        .writes = strcmp(http_method(http), "GET") != 0,
        .user = http_query(http, "username") ?: "",
        .expiry = http_query(http, "signature_expiration"),
    };
    return signed_url_parse(url, &grant, http_query(http, "signature"));
}

/* A signed URL names no sandbox, so each one's tokens are tried. */
static sandbox *open_by_signature(api_request *request, error *err)
{
    const api *a = request->api;
    const http_request *http = request->http;
    int64_t expiry_s = INT64_MAX;
    if (!api_query_integer(request, "signature_expiration", INT64_MIN, INT64_MAX, &expiry_s, err))
        return NULL;
    if (has_long_expiry(http)) {
        error_format(err, ERR_INVALID, "signature_expiration has over %d digits", MAX_EXPIRY_LEN);
        return NULL;
    }
    signed_url url;
    sandbox *s = NULL;
    const team_key *signer = NULL;
    if (read_signature(http, &url)) {
        while ((s = registry_next(a->registry, s)) &&
               !(signer = signer_of(a, &url, sandbox_access_token(s), sandbox_owner(s))))
            ;
    }
    if (s && expiry_s >= clock_epoch_ms() / 1000)
        return accept_key(request, signer, sandbox_owner(s), err) ? s : NULL;
    error_format(err, ERR_UNAUTHENTICATED,
                 s ? "signature is already expired" : "invalid signature");
    return NULL;
}

/* NULL if the request has a key instead. */
static const char *lone_token(const api_request *request)
{
    return key_in_headers(request->api, request->http)
               ? NULL
               : http_header(request->http, ACCESS_HEADER) ?: authorization(request->http);
}

bool auth_is_made_from(const api_request *request, const char *secret, const scope *owner)
{
    signed_url url;
    if (request->route->access == ACCESS_KEY_OR_TOKEN)
        return key_of_token(request->api, lone_token(request), secret, owner);
    return read_signature(request->http, &url) && signer_of(request->api, &url, secret, owner);
}

bool auth_lacks_sandbox(const api_request *request)
{
    if (request->route->access == ACCESS_KEY_OR_TOKEN
            ? !lone_token(request)
            : !auth_is_signed(request) || has_long_expiry(request->http))
        return false;
    const sandbox *s = NULL;
    while ((s = registry_next(request->api->registry, s)) &&
           !auth_is_made_from(request, sandbox_access_token(s), sandbox_owner(s)))
        ;
    return !s;
}

static bool check_key_or_token(api_request *request, sandbox **opened, error *err)
{
    const api *a = request->api;
    const char *token = lone_token(request);
    if (!token)
        return check_api_key(request, NULL, err);
    for (sandbox *s = NULL; (s = registry_next(a->registry, s));) {
        const team_key *k = key_of_access_token(a, s, token);
        if (k) {
            *opened = s;
            return accept_key(request, k, sandbox_owner(s), err);
        }
    }
    return error_set(err, ERR_UNAUTHENTICATED,
                     "the API key is wrong, or it is the token of a sandbox that is gone");
}

/* A browser can put nothing else in a WebSocket's handshake, and a URL gets logged. */
static bool check_socket_token(api_request *request, error *err)
{
    const api *a = request->api;
    const char *offered =
        strstr(http_header(request->http, "Sec-WebSocket-Protocol") ?: "", TOKEN_PROTOCOL);
    if (!offered)
        return check_api_key(request, NULL, err);
    offered += strlen(TOKEN_PROTOCOL);
    AUTO_FREE char *token = xstrndup(offered, strcspn(offered, ", "));
    const sandbox *s = registry_find(a->registry, http_param(request->http, "sandbox"), NULL);
    const team_key *k = s ? key_of_access_token(a, s, token) : NULL;
    return k ? accept_key(request, k, sandbox_owner(s), err)
             : error_set(err, ERR_UNAUTHENTICATED,
                         "the access token is wrong for this sandbox, or the sandbox is gone");
}

static bool check_volume_token(api_request *request, error *err)
{
    const api *a = request->api;
    const http_request *http = request->http;
    const volume *v =
        volume_find(registry_owner_of(a->registry, NULL, NULL), http_param(http, "volume"), NULL);
    const team_key *k =
        v ? key_of_token(a, authorization(http), volume_token(v), volume_owner(v)) : NULL;
    if (k)
        return accept_key(request, k, volume_owner(v), err);
    return key_in_headers(a, http)
               ? check_api_key(request, NULL, err)
               : error_set(err, ERR_UNAUTHENTICATED,
                           "the token is missing or wrong for this volume, or the volume is gone");
}

bool auth_opens_sandbox(api_access access)
{
    return access == ACCESS_SANDBOX || access == ACCESS_SANDBOX_TRAFFIC ||
           access == ACCESS_SANDBOX_SIGNED;
}

bool auth_is_signed(const api_request *request)
{
    return request->route->access == ACCESS_SANDBOX_SIGNED &&
           http_query(request->http, "signature");
}

bool auth_check(api_request *request, sandbox **opened, error *err)
{
    switch (request->route->access) {
    case ACCESS_PUBLIC:
        return true;
    case ACCESS_API_KEY:
        return check_api_key(request, NULL, err);
    case ACCESS_OPERATOR:
        return check_api_key(request, NULL, err) &&
               scope_require_operator(request->scope, "use this route", err);
    case ACCESS_GATEWAY:
        return check_api_key(request, http_query(request->http, "token"), err);
    case ACCESS_KEY_OR_TOKEN:
        return check_key_or_token(request, opened, err);
    case ACCESS_SANDBOX_SOCKET:
        return check_socket_token(request, err);
    case ACCESS_VOLUME:
        return check_volume_token(request, err);
    case ACCESS_SANDBOX_SIGNED:
        *opened =
            auth_is_signed(request) ? open_by_signature(request, err) : open_by_token(request, err);
        break;
    case ACCESS_SANDBOX:
    case ACCESS_SANDBOX_TRAFFIC:
        *opened = open_by_token(request, err);
        break;
    }
    return *opened != NULL;
}
