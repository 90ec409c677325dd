/* A pass is EXPIRY.TOKEN, where the token is made from a secret for that port and expiry. */
#include "server/api/port_pass.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "server/api/auth.h"

#include <inttypes.h>
#include <sodium.h>

#define COOKIE_START PORT_PASS_NAME "="

enum { HOUR_S = 3600, VALID_HOURS = 12 };

static const char *derive_secret(const sandbox *s, long port, int64_t expiry_s,
                                 char secret[SANDBOX_TOKEN_SIZE])
{
    const int64_t terms[] = {port, expiry_s};
    unsigned char mac[(SANDBOX_TOKEN_SIZE - 1) / 2];
    crypto_generichash(mac, sizeof mac, (const unsigned char *)terms, sizeof terms,
                       (const unsigned char *)sandbox_traffic_token(s), SANDBOX_TOKEN_SIZE - 1);
    return sodium_bin2hex(secret, SANDBOX_TOKEN_SIZE, mac, sizeof mac);
}

json_t *port_pass_path(const api_request *request, long port)
{
    /* In whole hours, so that a page's links do not change at each refresh. */
    int64_t expiry_s = (clock_epoch_ms() / 1000 / HOUR_S + VALID_HOURS) * HOUR_S;
    char secret[SANDBOX_TOKEN_SIZE];
    AUTO_JSON json_t *token =
        api_token(request, derive_secret(request->sandbox, port, expiry_s, secret));
    return json_sprintf("/?" COOKIE_START "%" PRId64 ".%s", expiry_s, json_string_value(token));
}

static span take_cookie(const char **rest)
{
    *rest += strspn(*rest, "; ");
    span cookie = {*rest, strcspn(*rest, ";")};
    *rest += cookie.len;
    return cookie;
}

/* To a browser, other sandboxes' pages are the same site, and it sends the cookie for them too. */
static bool is_from_other_page(const http_request *http)
{
    const char *origin = http_header(http, "Origin");
    const char *host = origin ? strstr(origin, "://") : NULL;
    return (origin && (!host || strcmp(host + strlen("://"), http_header(http, "Host")) != 0)) ||
           (http_header_has(http, "Sec-Fetch-Site", "same-site") &&
            !http_header_has(http, "Sec-Fetch-Dest", "document"));
}

static char *find_pass(const http_request *http)
{
    const char *in_link = http_query(http, PORT_PASS_NAME);
    if (in_link)
        return xstrdup(in_link);
    const char *rest = is_from_other_page(http) ? NULL : http_header(http, "Cookie");
    while (rest && *rest) {
        span cookie = take_cookie(&rest);
        if (span_starts_with(cookie, COOKIE_START))
            return xstrndup(cookie.data + strlen(COOKIE_START), cookie.len - strlen(COOKIE_START));
    }
    return NULL;
}

const team_key *port_pass_check(const api *a, const http_request *http, const sandbox *s, long port)
{
    AUTO_FREE char *pass = find_pass(http);
    if (!pass)
        return NULL;
    char *dot;
    int64_t expiry_s = strtoll(pass, &dot, 10);
    char secret[SANDBOX_TOKEN_SIZE];
    return *dot == '.' && expiry_s > clock_epoch_ms() / 1000
               ? auth_key_of_token(a, dot + 1, derive_secret(s, port, expiry_s, secret),
                                   sandbox_owner(s))
               : NULL;
}

bool port_pass_redeem(http_request *http)
{
    const char *pass = http_query(http, PORT_PASS_NAME);
    if (!pass)
        return false;
    bool is_secure = http_header_has(http, "X-Forwarded-Proto", "https");
    AUTO_FREE char *cookie =
        xasprintf(COOKIE_START "%.*s; Path=/; HttpOnly; SameSite=Lax%s",
                  (int)strspn(pass, "0123456789abcdef."), pass, is_secure ? "; Secure" : "");
    http_add_header(http, "Set-Cookie", cookie);
    http_add_header(http, "Location", "/");
    http_reply_empty(http, 303);
    return true;
}

char *port_pass_remove(const char *cookies)
{
    if (!strstr(cookies, COOKIE_START))
        return xstrdup(cookies);
    AUTO_BUFFER buffer kept = {0};
    while (*cookies) {
        span cookie = take_cookie(&cookies);
        if (cookie.len > 0 && !span_starts_with(cookie, COOKIE_START))
            buffer_printf(&kept, "%s%.*s", kept.len > 0 ? "; " : "", SPAN_ARGS(cookie));
    }
    return xstrdup(buffer_string(&kept));
}
