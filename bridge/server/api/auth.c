#include "server/api/auth.h"

#include "base/clock.h"
#include "server/api/signed_url.h"
#include "server/sandboxes/volume.h"

#include <sodium.h>
#include <strings.h>

bool auth_secret_matches(const char *given, const char *secret)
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

bool auth_has_api_key(const api *a, const http_request *http)
{
    return auth_secret_matches(http_header(http, "X-API-Key"), a->key) ||
           auth_secret_matches(authorization(http), a->key);
}

static bool check_api_key(const api_request *request, const char *in_query, error *err)
{
    const http_request *http = request->http;
    if (auth_has_api_key(request->api, http) || auth_secret_matches(in_query, request->api->key))
        return true;
    if (in_query || http_header(http, "X-API-Key") || authorization(http))
        return error_set(err, ERR_UNAUTHENTICATED, "the API key is wrong");
    return error_set(err, ERR_UNAUTHENTICATED, "the API key is missing: send it as X-API-Key");
}

static bool check_tokens(const api_request *request, const sandbox *s, error *err)
{
    const char *access = http_header(request->http, "X-Access-Token");
    const char *traffic = http_header(request->http, "E2B-Traffic-Access-Token");
    if (access && !auth_secret_matches(access, sandbox_access_token(s)))
        return error_set(err, ERR_UNAUTHENTICATED, "the access token is wrong for this sandbox");
    if (traffic && !auth_secret_matches(traffic, sandbox_traffic_token(s)))
        return error_set(err, ERR_DENIED, "the traffic access token is wrong for this sandbox");
    if (access || (traffic && request->route->access == ACCESS_SANDBOX_TRAFFIC))
        return true;
    if (http_header(request->http, "X-API-Key") || authorization(request->http))
        return check_api_key(request, NULL, err);
    return error_set(err, ERR_UNAUTHENTICATED,
                     "the access token is missing: send it as X-Access-Token, or send the API key");
}

static sandbox *open_by_token(const api_request *request, error *err)
{
    const char *id = http_header(request->http, "E2b-Sandbox-Id");
    if (!id && auth_has_api_key(request->api, request->http)) {
        error_format(err, ERR_INVALID, "name the sandbox in the header E2b-Sandbox-Id");
        return NULL;
    }
    if (!id) {
        error_format(err, ERR_UNAUTHENTICATED,
                     "send the headers E2b-Sandbox-Id and X-Access-Token");
        return NULL;
    }
    sandbox *s = registry_find(request->api->registry, id, err);
    if (!s)
        err->code = ERR_UNAVAILABLE;
    return s && check_tokens(request, s, err) ? s : NULL;
}

/* A signed URL names no sandbox, so each one's token is tried. */
static sandbox *open_by_signature(const api_request *request, error *err)
{
    const http_request *http = request->http;
    int64_t expiry_s = INT64_MAX;
    if (!api_query_integer(request, "signature_expiration", INT64_MIN, INT64_MAX, &expiry_s, err))
        return NULL;
    signed_url_grant grant = {
        .path = http_query(http, "path") ?: "",
        .writes = strcmp(http_method(http), "GET") != 0,
        .user = http_query(http, "username") ?: "",
        .expiry = http_query(http, "signature_expiration"),
    };
    signed_url url;
    sandbox *s = NULL;
    if (signed_url_parse(&url, &grant, http_query(http, "signature"))) {
        while ((s = registry_next(request->api->registry, s)) &&
               !signed_url_is_by(&url, sandbox_access_token(s)))
            ;
    }
    if (s && expiry_s >= clock_epoch_ms() / 1000)
        return s;
    error_format(err, ERR_UNAUTHENTICATED,
                 s ? "signature is already expired" : "invalid signature");
    return NULL;
}

static bool check_volume_token(const api_request *request, error *err)
{
    const http_request *http = request->http;
    const volume *v = volume_find(request->scope, http_param(http, "volume"), NULL);
    return (v && auth_secret_matches(authorization(http), volume_token(v))) ||
           auth_has_api_key(request->api, http) ||
           error_set(err, ERR_UNAUTHENTICATED,
                     "the token is missing or wrong for this volume, or the volume is gone");
}

bool auth_opens_sandbox(api_access access)
{
    return access == ACCESS_SANDBOX || access == ACCESS_SANDBOX_TRAFFIC ||
           access == ACCESS_SANDBOX_SIGNED;
}

bool auth_check(api_request *request, sandbox **opened, error *err)
{
    if (request->route->access != ACCESS_PUBLIC)
        request->scope = registry_owner_of(request->api->registry, NULL, NULL);
    switch (request->route->access) {
    case ACCESS_PUBLIC:
        return true;
    case ACCESS_API_KEY:
        return check_api_key(request, NULL, err);
    case ACCESS_GATEWAY:
        return check_api_key(request, http_query(request->http, "token"), err);
    case ACCESS_VOLUME:
        return check_volume_token(request, err);
    case ACCESS_SANDBOX_SIGNED:
        *opened = http_query(request->http, "signature") ? open_by_signature(request, err)
                                                         : open_by_token(request, err);
        break;
    case ACCESS_SANDBOX:
    case ACCESS_SANDBOX_TRAFFIC:
        *opened = open_by_token(request, err);
        break;
    }
    return *opened != NULL;
}
