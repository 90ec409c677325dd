#include "network/nat.h"

#include "base/alloc.h"
#include "base/clock.h"
#include "network/answer.h"
#include "network/relay.h"
#include "network/resolver.h"
#include "network/route.h"

#include <fcntl.h>
#include <linux/if_ether.h>
#include <poll.h>
#include <slirp/libslirp.h>
#include <sys/syscall.h>

/* So that a flood from the sandbox cannot hold up a new policy. */
enum { MAX_FRAMES_PER_TURN = 64 };

struct nat {
    int tap;
    int route_changes;
    firewall *firewall;
    Slirp *slirp;
    const packet *current; /* what libslirp is reading, or NULL */
    bool relays_current;
    relay_list relays;
    endpoint tcp_peers[NAT_MAX_DESCRIPTORS]; /* of direct connections, by descriptor; or zeros */
    struct pollfd polled[NAT_MAX_DESCRIPTORS];
    nfds_t polled_count;
    char frame[ETH_HLEN + NETWORK_MTU];
};

static const struct {
    int slirp;
    short poll;
} event_names[] = {{SLIRP_POLL_IN, POLLIN},
                   {SLIRP_POLL_OUT, POLLOUT},
                   {SLIRP_POLL_PRI, POLLPRI},
                   {SLIRP_POLL_ERR, POLLERR},
                   {SLIRP_POLL_HUP, POLLHUP}};

/* A frame that the sandbox does not take is lost, as on any network. */
static void write_frame(const nat *n, span frame)
{
    ssize_t ignored = write(n->tap, frame.data, frame.len);
    (void)ignored;
}

static ssize_t on_inbound_frame(const void *data, size_t len, void *owner)
{
    const nat *n = owner;
    span frame = {data, len};
    packet p = packet_parse(frame);
    if (firewall_passes_inbound(n->firewall, &p))
        write_frame(n, frame);
    return (ssize_t)len;
}

/* libslirp cannot be handed a connection: it announces a new socket, and then connects it. So this
 * program has a connect of its own, which gives this answer for the socket of a relay. */
static __thread int next_connect_errno;

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc has its own. */
__attribute__((visibility("default"))) int connect(int fd, __CONST_SOCKADDR_ARG address,
                                                   socklen_t len)
{
    if (!next_connect_errno)
        return (int)syscall(SYS_connect, fd, address.__sockaddr__, len);
    errno = TAKE_VALUE(next_connect_errno, 0);
    return -1;
}

static void on_socket_opened(int fd, void *owner)
{
    nat *n = owner;
    if (fd < 0 || fd >= NAT_MAX_DESCRIPTORS || !n->current || n->current->kind != PACKET_TCP)
        return;
    endpoint peer = n->current->destination;
    if (n->relays_current)
        next_connect_errno =
            relay_start(&n->relays, n->firewall, fd, peer) ? EINPROGRESS : ECONNREFUSED;
    else
        n->tcp_peers[fd] = peer;
}

static void on_socket_closed(int fd, void *owner)
{
    nat *n = owner;
    FIREWALL_LOCK(n->firewall);
    relay_forget_socket(&n->relays, fd);
    if (fd >= 0 && fd < NAT_MAX_DESCRIPTORS)
        n->tcp_peers[fd] = (endpoint){0};
}

static int64_t read_clock(void *owner)
{
    (void)owner;
    return clock_monotonic_ns();
}

/* A sandbox does not get to fill the log. */
static void ignore_guest_error(const char *message, void *owner)
{
    (void)message;
    (void)owner;
}

static void ignore_wake_up(void *owner)
{
    (void)owner;
}

/* Its one timer is for router advertisements, and the sandbox has its routes already. */
static void *make_no_timer(SlirpTimerId id, void *argument, void *owner)
{
    (void)id;
    (void)argument;
    return owner;
}

static void set_no_timer(void *timer, int64_t time_ms, void *owner)
{
    (void)timer;
    (void)time_ms;
    (void)owner;
}

nat *nat_new(int tap, firewall *f, error *err)
{
    static const SlirpCb callbacks = {.send_packet = on_inbound_frame,
                                      .guest_error = ignore_guest_error,
                                      .clock_get_ns = read_clock,
                                      .register_poll_fd = on_socket_opened,
                                      .unregister_poll_fd = on_socket_closed,
                                      .notify = ignore_wake_up,
                                      .timer_new_opaque = make_no_timer,
                                      .timer_mod = set_no_timer};
    SlirpConfig config = {.version = 4,
                          .in_enabled = true,
                          .vnetwork = {htonl(NETWORK_SUBNET)},
                          .vnetmask = {htonl(~(NETWORK_SUBNET_SIZE - 1U))},
                          .vhost = {htonl(NETWORK_HOST)},
                          .vnameserver = {htonl(NETWORK_DNS)},
                          .in6_enabled = true,
                          .vprefix_addr6 = ip_to_bytes(NETWORK_SUBNET6),
                          .vprefix_len = NETWORK_PREFIX_LEN6,
                          .vhost6 = ip_to_bytes(NETWORK_HOST6),
                          .if_mtu = NETWORK_MTU,
                          .if_mru = NETWORK_MTU,
                          .disable_dhcp = true};
    AUTO_FREE nat *n = xalloc(sizeof *n);
    n->tap = tap;
    n->firewall = f;
    n->route_changes = route_watch(err);
    if (n->route_changes < 0)
        return NULL;
    if (fcntl(tap, F_SETFL, O_NONBLOCK) < 0)
        error_errno(err, errno, "use the tap");
    else if (!(n->slirp = slirp_new(&config, &callbacks, n)))
        error_set(err, ERR_INTERNAL, "libslirp %s does not start", slirp_version_string());
    return n->slirp ? TAKE(n) : NULL;
}

static void take_frame(nat *n, span frame)
{
    packet p = packet_parse(frame);
    if (resolver_take(n->firewall, n->tap, &p))
        return;
    AUTO_BUFFER buffer refusal = {0};
    firewall_action action = firewall_judge_outbound(n->firewall, &p);
    switch (action) {
    case FIREWALL_PASS:
    case FIREWALL_RELAY:
        n->current = &p;
        n->relays_current = action == FIREWALL_RELAY;
        slirp_input(n->slirp, (const uint8_t *)p.frame.data, (int)p.frame.len);
        n->current = NULL;
        next_connect_errno = 0;
        break;
    case FIREWALL_REFUSE:
        answer_refuse(&p, &refusal);
        if (refusal.len > 0)
            write_frame(n, buffer_span(&refusal));
        break;
    case FIREWALL_DROP:
        break;
    }
}

static bool read_tap(nat *n, error *err)
{
    for (int i = 0; i < MAX_FRAMES_PER_TURN; i++) {
        ssize_t len = read(n->tap, n->frame, sizeof n->frame);
        if (len < 0)
            return errno == EAGAIN || error_errno(err, errno, "read the tap");
        take_frame(n, span_head((span){n->frame, sizeof n->frame}, (size_t)len));
    }
    return true;
}

static int add_polled(int fd, int slirp_events, void *owner)
{
    nat *n = owner;
    if (n->polled_count == ARRAY_LEN(n->polled))
        return -1;
    int events = 0;
    for (size_t i = 0; i < ARRAY_LEN(event_names); i++)
        events |= slirp_events & event_names[i].slirp ? event_names[i].poll : 0;
    n->polled[n->polled_count] = (struct pollfd){fd, (short)events, 0};
    return (int)n->polled_count++;
}

static int events_of(int index, void *owner)
{
    const nat *n = owner;
    int events = 0;
    for (size_t i = 0; i < ARRAY_LEN(event_names); i++)
        events |= n->polled[index].revents & event_names[i].poll ? event_names[i].slirp : 0;
    return events;
}

bool nat_run_until(nat *n, int fd, error *err)
{
    for (;;) {
        n->polled_count = 0;
        int awaited = add_polled(fd, SLIRP_POLL_IN, n);
        int tap = add_polled(n->tap, SLIRP_POLL_IN, n);
        int route_changes = add_polled(n->route_changes, SLIRP_POLL_IN, n);
        uint32_t timeout_ms = UINT32_MAX;
        slirp_pollfds_fill(n->slirp, &timeout_ms, add_polled, n);
        int ready = poll(n->polled, n->polled_count, (int)timeout_ms);
        /* A connection that is still being tried would reach the host, if that gains
         * the address. */
        if (n->polled[route_changes].revents) {
            route_discard_changes(n->route_changes);
            nat_cut_closed_connections(n);
        }
        slirp_pollfds_poll(n->slirp, ready < 0, events_of, n);
        if (n->polled[tap].revents && !read_tap(n, err))
            return false;
        if (n->polled[awaited].revents)
            return true;
    }
}

void nat_cut_closed_connections(nat *n)
{
    /* Connecting to no address aborts a connection. libslirp then tells the sandbox. */
    static const struct sockaddr nowhere = {.sa_family = AF_UNSPEC};
    FIREWALL_LOCK(n->firewall);
    relay_cut_closed(&n->relays);
    for (int fd = 0; fd < NAT_MAX_DESCRIPTORS; fd++) {
        if (n->tcp_peers[fd].address && !firewall_admits_directly(n->firewall, n->tcp_peers[fd]))
            (void)connect(fd, &nowhere, sizeof nowhere);
    }
}
