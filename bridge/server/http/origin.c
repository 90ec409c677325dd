/* Browsers name the page behind a request in Origin, and no script can change that header. */
#include "base/alloc.h"
#include "server/http/http.h"

#include <arpa/inet.h>
#include <strings.h>

/* Whether nobody's DNS decides where this "host:port" leads. */
static bool is_fixed_address(const char *host)
{
    struct in6_addr address;
    if (host[0] == '[') {
        AUTO_FREE char *inner = xstrndup(host + 1, strcspn(host + 1, "]"));
        return inet_pton(AF_INET6, inner, &address) == 1;
    }
    AUTO_FREE char *name = xstrndup(host, strcspn(host, ":"));
    return strcasecmp(name, "localhost") == 0 || inet_pton(AF_INET, name, &address) == 1;
}

static bool is_own_origin(const char *origin, const char *host)
{
    const char *separator = strstr(origin, "://");
    return host && separator && strcasecmp(separator + 3, host) == 0 && is_fixed_address(host);
}

bool http_check_origin(const http_request *request, const char *const *allowed, error *err)
{
    const char *origin = http_header(request, "Origin");
    if (!origin || is_own_origin(origin, http_header(request, "Host")))
        return true;
    for (; allowed && *allowed; allowed++) {
        if (strcasecmp(*allowed, origin) == 0)
            return true;
    }
    return error_set(err, ERR_DENIED,
                     "web pages at %.200s may not call this API; if that is the bridge's own "
                     "address, start it with --allow-origin %.200s",
                     origin, origin);
}
