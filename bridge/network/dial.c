#include "network/dial.h"

#include "base/clock.h"
#include "network/lookup.h"
#include "network/proxy.h"

#include <netinet/tcp.h>
#include <poll.h>

enum { FRESH_MS = 60 * 1000, CONNECT_TIMEOUT_MS = 120 * 1000, NEXT_ADDRESS_MS = 3 * 1000 };

dial dial_for(firewall *f)
{
    return (dial){.firewall = f, .socket = -1};
}

void dial_release(dial *d)
{
    stream_release(&d->stream);
    fd_close(&d->socket);
    json_decref(d->upstream);
    json_decref(d->proxy);
}

/* Connecting to no address aborts a connection. */
void dial_cut(dial *d)
{
    static const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    d->is_cut = true;
    if (d->socket >= 0)
        (void)connect(d->socket, &nowhere, sizeof nowhere);
}

static bool is_unchanged(firewall *f, const char *key, const json_t *used)
{
    const json_t *now = json_object_get(f->source, key);
    return now == used || json_equal(now, used);
}

static bool is_open(firewall *f, network_target target)
{
    return !target.address || firewall_judge(f, target) == FIREWALL_OPEN;
}

void dial_cut_if_closed(dial *d)
{
    firewall *f = d->firewall;
    if (d->target.address &&
        !(is_open(f, d->target) && is_open(f, d->proxy_target) &&
          is_unchanged(f, "upstream", d->upstream) && is_unchanged(f, "proxy", d->proxy)))
        dial_cut(d);
}

/* Under the lock, so that no SYN leaves after a new policy has been acknowledged. */
static bool begin_connecting(dial *d, ip_address address, uint16_t port, error *err)
{
    if (address == IP_V4(NETWORK_HOST))
        address = IP_V4(INADDR_LOOPBACK);
    union {
        struct sockaddr any;
        struct sockaddr_in v4;
        struct sockaddr_in6 v6;
    } to = {.v6 = {AF_INET6, htons(port), .sin6_addr = ip_to_bytes(address)}};
    if (ip_is_v4(address))
        to.v4 = (struct sockaddr_in){AF_INET, htons(port), .sin_addr = {htonl((uint32_t)address)}};
    FIREWALL_LOCK(d->firewall);
    fd_close(&d->socket);
    dial_cut_if_closed(d);
    if (d->is_cut)
        return error_set(err, ERR_DENIED, "%s", firewall_explain(FIREWALL_NOT_ALLOWED));
    d->socket = socket(to.any.sa_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(d->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return (d->socket >= 0 &&
            (connect(d->socket, &to.any, sizeof to) == 0 || errno == EINPROGRESS)) ||
           error_set(err, ERR_UNAVAILABLE, "%s", strerror(errno));
}

static void note_judged(dial *d, network_target *slot, network_target target)
{
    FIREWALL_LOCK(d->firewall);
    *slot = target;
}

/* `judged` is kept up to date with the address being tried, unless it is NULL. */
static bool connect_to_any(dial *d, const lookup *found, uint16_t port, network_target *judged,
                           error *err)
{
    error_format(err, ERR_UNAVAILABLE, "its name does not resolve");
    for (size_t i = 0; i < found->count; i++) {
        if (judged)
            note_judged(
                d, judged,
                (network_target){found->addresses[i], port, judged->name, judged->is_proxy});
        if (!begin_connecting(d, found->addresses[i], port, err))
            continue;
        int failure = ETIMEDOUT;
        if (poll(&(struct pollfd){d->socket, POLLOUT, 0}, 1,
                 i + 1 < found->count ? NEXT_ADDRESS_MS : CONNECT_TIMEOUT_MS) > 0)
            getsockopt(d->socket, SOL_SOCKET, SO_ERROR, &failure, &(socklen_t){sizeof failure});
        if (!failure) {
            d->stream = stream_on(d->socket);
            return true;
        }
        error_format(err, ERR_UNAVAILABLE, "%s", strerror(failure));
    }
    return false;
}

/* Drops the name where the address will do. True if the name need not be looked up. */
static bool settle_on_address(firewall *f, network_target *target)
{
    FIREWALL_LOCK(f);
    if (!target->name || !target->address)
        return !target->name;
    const resolved_name *known = resolved_names_find(&f->names, target->name, target->address);
    bool is_proxied = firewall_is_proxied(f, *target);
    if (is_open(f, (network_target){.address = target->address, .port = target->port}) &&
        !(known && is_proxied))
        target->name = NULL;
    return !target->name;
}

/* The sandbox tries a name's other addresses itself. */
static bool is_fresh(firewall *f, network_target target)
{
    FIREWALL_LOCK(f);
    const resolved_name *known = resolved_names_find(&f->names, target.name, target.address);
    return known && clock_monotonic_ms() - known->time_ms < FRESH_MS &&
           !firewall_is_proxied(f, target);
}

static bool refuse(firewall_verdict verdict, network_target target, error *err)
{
    if (verdict == FIREWALL_NO_ROUTE && target.address == IP_V4(NETWORK_UNRESOLVED))
        return error_set(err, ERR_UNAVAILABLE, "its name does not resolve");
    return error_set(err, ERR_DENIED, "%s", firewall_explain(verdict));
}

/* The open addresses of the target, the first of which becomes its own. */
static bool find_addresses(firewall *f, network_target *target, lookup *found, error *err)
{
    *found = (lookup){{target->address}, 1, 0};
    if (!settle_on_address(f, target) && !is_fresh(f, *target)) {
        if (!firewall_resolves(f, *target))
            return refuse(FIREWALL_NOT_ALLOWED, *target, err);
        if ((*found = lookup_name(target->name, AF_UNSPEC)).count == 0)
            *found = (lookup){{IP_V4(NETWORK_UNRESOLVED)}, 1, 0};
    }
    size_t kept = 0;
    for (size_t i = 0; i < found->count; i++) {
        target->address = found->addresses[i];
        firewall_verdict verdict = firewall_judge(f, *target);
        /* A proxy, which is given the name, might choose any of them. */
        if (verdict == FIREWALL_OPEN)
            found->addresses[kept++] = target->address;
        else if (!refuse(verdict, *target, err) && firewall_is_proxied(f, *target))
            return false;
    }
    found->count = kept;
    target->address = found->addresses[0];
    return kept > 0;
}

static network_target target_of_proxy(const json_t *proxy)
{
    network_target target = {.port = (uint16_t)json_get_integer(proxy, "port", 0),
                             .is_proxy = true};
    const char *host = json_get_string(proxy, "host") ?: "";
    target.name = ip_parse(host, &target.address) ? NULL : host;
    return target;
}

/* The operator's own choice, so it is not judged. Many proxies tunnel only to port 443. */
static bool connect_by_upstream(dial *d, network_target target, bool is_plain_http, error *err)
{
    network_target upstream = target_of_proxy(d->upstream);
    lookup found =
        upstream.name ? lookup_name(upstream.name, AF_UNSPEC) : (lookup){{upstream.address}, 1, 0};
    d->is_to_http_proxy = is_plain_http && target.name && proxy_speaks_http(d->upstream);
    return (connect_to_any(d, &found, upstream.port, NULL, err) &&
            proxy_secure(&d->stream, d->upstream, err) &&
            (d->is_to_http_proxy || proxy_tunnel(&d->stream, d->upstream, target, err))) ||
           error_wrap(err, "the upstream proxy");
}

static bool connect_to(dial *d, network_target *judged, const lookup *found, bool is_plain_http,
                       error *err)
{
    return firewall_needs_upstream(d->firewall, judged->address)
               ? connect_by_upstream(d, *judged, is_plain_http, err)
               : connect_to_any(d, found, judged->port, judged, err);
}

/* At an address that is open only by name, another name in the greeting could reach
 * another site. */
static bool check_proxy_name(dial *d, network_target proxy, error *err)
{
    const char *given = json_get_string(json_object_get(d->proxy, "tls"), "server_name");
    if (!given || !proxy.name)
        return true;
    char name[DOMAIN_SIZE];
    domain_read(span_of(given), name);
    proxy.name = name;
    firewall_verdict verdict = firewall_judge(d->firewall, proxy);
    return verdict == FIREWALL_OPEN || refuse(verdict, proxy, err);
}

static bool connect_by_proxy(dial *d, error *err)
{
    network_target proxy = target_of_proxy(d->proxy);
    lookup found;
    if (!find_addresses(d->firewall, &proxy, &found, err) || !check_proxy_name(d, proxy, err))
        return false;
    note_judged(d, &d->proxy_target, proxy);
    return connect_to(d, &d->proxy_target, &found, false, err) &&
           proxy_secure(&d->stream, d->proxy, err) &&
           proxy_tunnel(&d->stream, d->proxy, d->target, err);
}

bool dial_open(dial *d, network_target target, bool is_plain_http, error *err)
{
    d->upstream = firewall_get(d->firewall, "upstream");
    d->proxy = firewall_get(d->firewall, "proxy");
    lookup found;
    if (!find_addresses(d->firewall, &target, &found, err))
        return false;
    note_judged(d, &d->target, target);
    if (firewall_needs_proxy(d->firewall, target))
        return connect_by_proxy(d, err) || error_wrap(err, "the egress proxy");
    return connect_to(d, &d->target, &found, is_plain_http, err);
}
