#include "network/relay.h"

#include "base/alloc.h"
#include "network/dial.h"
#include "network/greeting.h"
#include "network/proxy.h"
#include "network/pump.h"
#include "network/thread.h"
#include "network/tls.h"

#include <fcntl.h>
#include <poll.h>

enum { MAX_RELAYS = 1024, MAX_GREETING_LEN = 96 * KIB, HTTP_PORT = 80, HTTPS_PORT = 443 };
/* How long the sandbox has to name a site, and how long before a server may speak first. */
enum { GREETING_TIMEOUT_MS = 10 * 1000, SERVER_FIRST_MS = 200, LINGER_MS = 1000 };

typedef struct relay {
    endpoint destination;
    dial dial;
    LIST_ENTRY(relay) link;
    relay_list *relays;
    firewall *firewall;
    stream inside;
    greeting greeting;
    int nat_socket; /* libslirp's end, until it closes that */
    bool is_intercepted;
    bool is_unread; /* TLS that is passed on as it is */
} relay;

static network_target target_of(const relay *r)
{
    const char *name = r->greeting.name;
    return (network_target){r->destination.address, r->destination.port, *name ? name : NULL,
                            false};
}

static void set_read_timeout(int socket, int timeout_ms)
{
    struct timeval timeout = {timeout_ms / 1000, timeout_ms % 1000 * 1000L};
    setsockopt(socket, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
}

/* It only peeks, so whatever serves the connection reads it from the start. */
static void read_greeting(relay *r, int timeout_ms)
{
    int socket = r->inside.socket;
    AUTO_BUFFER buffer bytes = {0};
    set_read_timeout(socket, timeout_ms);
    setsockopt(socket, SOL_SOCKET, SO_PEEK_OFF, &(int){0}, sizeof(int));
    while (r->greeting.kind == GREETING_INCOMPLETE && bytes.len < MAX_GREETING_LEN) {
        ssize_t len = recv(socket, buffer_reserve(&bytes, 16 * KIB), 16 * KIB, MSG_PEEK);
        if (len <= 0)
            break;
        bytes.len += (size_t)len;
        r->greeting = greeting_read(buffer_span(&bytes));
    }
}

/* At an open address any protocol may pass, and in some the server speaks first. */
static bool await_greeting(relay *r, error *err)
{
    uint16_t port = r->destination.port;
    if (port == HTTP_PORT || port == HTTPS_PORT ||
        firewall_judge(r->firewall, target_of(r)) != FIREWALL_OPEN) {
        read_greeting(r, GREETING_TIMEOUT_MS);
        return true;
    }
    struct pollfd ends[] = {{r->inside.socket, POLLIN, 0}, {-1, POLLIN, 0}};
    if (poll(ends, 1, SERVER_FIRST_MS) == 0) {
        if (!dial_open(&r->dial, target_of(r), false, err))
            return false;
        ends[1].fd = r->dial.socket;
        /* A layer of TLS may have read the server's first words along with the proxy's. */
        poll(ends, ARRAY_LEN(ends), BIO_pending(r->dial.stream.top) ? 0 : GREETING_TIMEOUT_MS);
    }
    if (ends[0].revents)
        read_greeting(r, SERVER_FIRST_MS);
    return true;
}

static bool connect_outside(relay *r, error *err)
{
    if (r->dial.stream.top)
        return true;
    if (!*r->greeting.name && firewall_judge(r->firewall, target_of(r)) != FIREWALL_OPEN)
        return error_set(err, ERR_DENIED,
                         "only HTTP and TLS that name an allowed domain may go there");
    return dial_open(&r->dial, target_of(r), r->greeting.kind == GREETING_HTTP, err);
}

static json_t *find_rule(void *owner)
{
    const relay *r = owner;
    if (r->dial.is_to_http_proxy)
        return proxy_login_rule(r->dial.upstream);
    return r->is_intercepted ? firewall_get_rule(r->firewall, r->greeting.name) : NULL;
}

/* The sandbox's handshake is finished even if the server's fails, so that it can be told why. */
static bool intercept(relay *r, bool is_connected, error *err)
{
    const char *name = r->greeting.name;
    bool is_verified = is_connected && tls_connect(&r->dial.stream, name, NULL, err);
    AUTO_JSON json_t *authority = firewall_get(r->firewall, "authority");
    r->is_intercepted = tls_accept(&r->inside, name, json_string_value(authority), err) ||
                        error_wrap(err, "TLS with the sandbox");
    return r->is_intercepted && is_verified;
}

/* In the sandbox's own protocol, if that has a way. */
static bool tell_failure(const relay *r, const error *err)
{
    static const char alert[] = {SSL3_RT_ALERT, 3, 3, 0, 2, SSL3_AL_FATAL, SSL_AD_ACCESS_DENIED};
    bool is_denied = err->code == ERR_DENIED;
    AUTO_BUFFER buffer message = {0};
    if (r->is_intercepted || r->greeting.kind == GREETING_HTTP) {
        AUTO_FREE char *text = xasprintf("cellbridge: no access to %s: %s\n",
                                         target_of(r).name ?: "this address", err->message);
        buffer_printf(&message,
                      "HTTP/1.1 %s\r\nContent-Type: text/plain\r\nContent-Length: %zu\r\n"
                      "Connection: close\r\n\r\n%s",
                      is_denied ? "403 Forbidden" : "502 Bad Gateway", strlen(text), text);
    } else if (r->greeting.kind == GREETING_TLS && is_denied) {
        buffer_append(&message, alert, sizeof alert);
    }
    struct pollfd input = {r->inside.socket, POLLIN, 0};
    if (message.len == 0 || !stream_send(&r->inside, buffer_span(&message), NULL))
        return false;
    /* Closing on unread bytes would reset the connection, and could lose the message. */
    stream_finish(&r->inside);
    char unread[16 * KIB];
    while (poll(&input, 1, LINGER_MS) > 0 && read(input.fd, unread, sizeof unread) > 0) {
    }
    return true;
}

static http_filter *filter_for(relay *r)
{
    bool is_by_name = r->greeting.kind == GREETING_HTTP && r->dial.target.name;
    if (!is_by_name && !r->is_intercepted)
        return NULL;
    AUTO_FREE char *origin = xasprintf("http://%s:%u", r->greeting.name, r->destination.port);
    return http_filter_new(r->greeting.name, r->dial.is_to_http_proxy ? origin : "", find_rule, r);
}

/* Under the lock, so that a rule that comes meanwhile finds the connection and cuts it. */
static bool must_intercept(relay *r)
{
    FIREWALL_LOCK(r->firewall);
    AUTO_JSON json_t *rule = firewall_get_rule(r->firewall, r->greeting.name);
    r->is_unread = r->greeting.kind == GREETING_TLS && !rule;
    return r->greeting.kind == GREETING_TLS && rule;
}

/* False if the sandbox is to see a reset. */
static bool carry(relay *r)
{
    error err = {0};
    bool is_ready = await_greeting(r, &err) && connect_outside(r, &err);
    fcntl(r->inside.socket, F_SETFL, O_NONBLOCK);
    if (must_intercept(r) && (is_ready || err.code != ERR_DENIED))
        is_ready = intercept(r, is_ready, &err);
    bool can_answer = true;
    if (is_ready) {
        err.code = ERR_NONE;
        http_filter *filter = filter_for(r);
        bool has_ended = pump_run(&r->inside, &r->dial.stream, filter, &err);
        can_answer = filter && !http_filter_is_in_response(filter);
        http_filter_free(filter);
        if (has_ended || err.code == ERR_NONE)
            return has_ended;
    }
    firewall_note_refusal(r->firewall, "tcp", target_of(r), err.message);
    return can_answer && tell_failure(r, &err);
}

static void release(relay *r, bool resets)
{
    FIREWALL_LOCK(r->firewall);
    if (resets)
        dial_cut(&r->dial);
    /* A Unix socket that is closed with a byte unread resets its peer. */
    if (r->dial.is_cut && r->nat_socket >= 0)
        send(r->nat_socket, "", 1, MSG_DONTWAIT);
    LIST_REMOVE(r, link);
    r->relays->count--;
    stream_release(&r->inside);
    close(r->inside.socket);
    dial_release(&r->dial);
    free(r);
}

static void *serve(void *argument)
{
    release(argument, !carry(argument));
    return NULL;
}

bool relay_start(relay_list *relays, firewall *f, int socket, endpoint destination)
{
    FIREWALL_LOCK(f);
    int ends[2];
    if (relays->count < MAX_RELAYS && socketpair(AF_UNIX, SOCK_STREAM, 0, ends) == 0) {
        bool is_placed = fcntl(ends[0], F_SETFL, O_NONBLOCK) == 0 && dup2(ends[0], socket) >= 0;
        close(ends[0]);
        relay *r = xalloc(sizeof *r);
        *r = (relay){destination,
                     dial_for(f),
                     .relays = relays,
                     .firewall = f,
                     .inside = stream_on(ends[1]),
                     .nat_socket = socket};
        LIST_INSERT_HEAD(&relays->list, r, link);
        relays->count++;
        if (is_placed && thread_start(serve, r))
            return true;
        release(r, false);
    }
    firewall_note_refusal(f, "tcp",
                          (network_target){destination.address, destination.port, NULL, false},
                          "the sandbox has too many connections");
    return false;
}

void relay_forget_socket(relay_list *relays, int socket)
{
    relay *r;
    LIST_FOREACH (r, &relays->list, link) {
        if (r->nat_socket == socket)
            r->nat_socket = -1;
    }
}

void relay_cut_closed(relay_list *relays)
{
    relay *r;
    LIST_FOREACH (r, &relays->list, link) {
        if (r->is_unread && must_intercept(r))
            dial_cut(&r->dial);
        dial_cut_if_closed(&r->dial);
    }
}
