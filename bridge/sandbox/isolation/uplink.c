#include "sandbox/isolation/uplink.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/process.h"
#include "sandbox/isolation/interface.h"
#include "sandbox/isolation/network_policy.h"

#include <ifaddrs.h>
#include <linux/rtnetlink.h>
#include <netdb.h>
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#define TAP "eth0"
#define MTU 65520
#define TEXT_OF(number) #number
#define TEXT(number) TEXT_OF(number)

enum { RETRY_MS = 1000, THREAD_STACK_SIZE = 256 * 1024 };

struct uplink {
    int netns;
    int tap; /* open until the first packet */
    int stop;
    sem_t tap_settled; /* posted once the tap exists, or never will */
    bool has_thread;
    pthread_t thread;
    pthread_mutex_t lock; /* for what follows */
    json_t *policy;
    json_t *host_addresses; /* NULL until rules are in force */
};

static char *find_program(const char *name)
{
    static const char *const dirs[] = {"/usr/local/sbin", "/usr/local/bin", "/usr/sbin",
                                       "/usr/bin",        "/sbin",          "/bin"};
    for (size_t i = 0; i < ARRAY_LEN(dirs); i++) {
        AUTO_FREE char *path = xasprintf("%s/%s", dirs[i], name);
        if (access(path, X_OK) == 0)
            return TAKE(path);
    }
    return NULL;
}

const char *uplink_obstacle(void)
{
    AUTO_FREE char *slirp = find_program("slirp4netns");
    AUTO_FREE char *nft = find_program("nft");
    if (!slirp || !nft)
        return "install slirp4netns and nftables";
    if (access("/dev/net/tun", R_OK | W_OK) < 0)
        return "let this user open /dev/net/tun (its usual mode is 0666)";
    return NULL;
}

/* The child gets `given` as descriptor 3, and dies with the calling thread. */
static pid_t run(const char *const *argv, int netns, int given)
{
    AUTO_FREE char *path = find_program(argv[0]);
    pid_t pid = path ? fork() : -1;
    if (pid != 0)
        return pid;
    process_reset_signals();
    if (prctl(PR_SET_PDEATHSIG, SIGKILL) == 0 && (netns < 0 || setns(netns, CLONE_NEWNET) == 0) &&
        process_place_fds((int[]){-1, -1, STDERR_FILENO, given}, 4))
        execve(path, (char *const *)argv, (char *[]){NULL});
    _exit(127);
}

static bool succeeds(pid_t pid)
{
    int status;
    return pid > 0 && TEMP_FAILURE_RETRY(waitpid(pid, &status, 0)) == pid && status == 0;
}

static bool load_rules(const uplink *u, const json_t *policy, const json_t *addresses, error *err)
{
    AUTO_BUFFER buffer script = {0};
    AUTO_FD int file = memfd_create("rules", MFD_CLOEXEC);
    return network_policy_render(policy, addresses, &script, err) &&
           file_write_all(file, buffer_span(&script), err) &&
           (succeeds(run((const char *[]){"nft", "-f", "/proc/self/fd/3", NULL}, u->netns, file)) ||
            error_set(err, ERR_INTERNAL, "nft did not load the network rules"));
}

static json_t *list_host_addresses(error *err)
{
    struct ifaddrs *all;
    if (getifaddrs(&all) < 0) {
        error_errno(err, errno, "list the host's addresses");
        return NULL;
    }
    json_t *list = json_array();
    for (const struct ifaddrs *entry = all; entry; entry = entry->ifa_next) {
        char text[NI_MAXHOST];
        if (entry->ifa_addr && getnameinfo(entry->ifa_addr, sizeof(struct sockaddr_storage), text,
                                           sizeof text, NULL, 0, NI_NUMERICHOST) == 0)
            json_array_append_new(list, json_stringn(text, strcspn(text, "%")));
    }
    freeifaddrs(all);
    return list;
}

static bool refresh_rules(uplink *u)
{
    error err = {0};
    AUTO_JSON json_t *addresses = list_host_addresses(&err);
    pthread_mutex_lock(&u->lock);
    bool loaded = addresses && (json_equal(addresses, u->host_addresses) ||
                                load_rules(u, u->policy, addresses, &err));
    if (loaded) {
        json_decref(u->host_addresses);
        u->host_addresses = TAKE(addresses);
    }
    pthread_mutex_unlock(&u->lock);
    if (!loaded)
        log_error("network_failed", "cause", err.message);
    return loaded;
}

static pid_t start_slirp(uplink *u)
{
    pthread_mutex_lock(&u->lock);
    bool opens_loopback = network_policy_opens_loopback(u->policy);
    pthread_mutex_unlock(&u->lock);
    const char *argv[] = {
        "slirp4netns",
        "--mtu",
        TEXT(MTU),
        "--enable-sandbox",
        "--enable-seccomp",
        "--netns-type=path",
        "/proc/self/fd/3",
        TAP,
        opens_loopback ? NULL : "--disable-host-loopback",
        NULL,
    };
    return run(argv, -1, u->netns);
}

static int watch_host_addresses(void)
{
    AUTO_FD int fd = socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_ROUTE);
    struct sockaddr_nl groups = {.nl_family = AF_NETLINK,
                                 .nl_groups = RTMGRP_IPV4_IFADDR | RTMGRP_IPV6_IFADDR};
    return bind(fd, (struct sockaddr *)&groups, sizeof groups) == 0 ? TAKE_FD(fd) : -1;
}

/* Returns when told to stop, when slirp4netns ends, or when the rules cannot be kept true. */
static void carry_traffic(uplink *u)
{
    AUTO_FD int changes = watch_host_addresses();
    pid_t slirp = changes >= 0 && refresh_rules(u) ? start_slirp(u) : -1;
    if (slirp < 0)
        return;
    AUTO_FD int pidfd = process_open(slirp);
    struct pollfd events[] = {{changes, POLLIN, 0}, {pidfd, POLLIN, 0}, {u->stop, POLLIN, 0}};
    while (TEMP_FAILURE_RETRY(poll(events, ARRAY_LEN(events), -1)) == 1 && events[0].revents) {
        while (recv(changes, NULL, 0, 0) >= 0) {
        }
        if (!refresh_rules(u))
            break;
    }
    kill(slirp, SIGKILL);
    succeeds(slirp);
}

static void *serve(void *argument)
{
    uplink *u = argument;
    TEMP_FAILURE_RETRY(sem_wait(&u->tap_settled));
    struct pollfd events[] = {{u->stop, POLLIN, 0}, {u->tap, POLLIN, 0}};
    TEMP_FAILURE_RETRY(poll(events, ARRAY_LEN(events), -1));
    fd_close(&u->tap);
    while (!events[0].revents) {
        carry_traffic(u);
        poll(events, 1, RETRY_MS);
    }
    return NULL;
}

static bool make_tap(uplink *u, error *err)
{
    static const char *const settings[][2] = {
        /* No IPv6 goes out, and its announcements would count as a first packet. */
        {"/proc/sys/net/ipv6/conf/" TAP "/disable_ipv6", "1"},
        /* The first packets outlast the hand-over of the tap: ARP asks often, and for 10 s. */
        {"/proc/sys/net/ipv4/conf/" TAP "/arp_evict_nocarrier", "0"},
        {"/proc/sys/net/ipv4/neigh/" TAP "/retrans_time_ms", "10"},
        {"/proc/sys/net/ipv4/neigh/" TAP "/mcast_solicit", "1000"},
    };
    u->tap = interface_new_tap(TAP, err);
    for (size_t i = 0; u->tap >= 0 && i < ARRAY_LEN(settings); i++)
        file_write(AT_FDCWD, settings[i][0], span_of(settings[i][1]), 0, NULL);
    return u->tap >= 0 &&
           interface_configure(TAP, MTU, NETWORK_OWN_ADDRESS, NETWORK_HOST_ADDRESS, err);
}

static bool start_thread(uplink *u, error *err)
{
    u->stop = eventfd(0, EFD_CLOEXEC);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, THREAD_STACK_SIZE);
    int failure = u->stop < 0 ? errno : pthread_create(&u->thread, &attributes, serve, u);
    pthread_attr_destroy(&attributes);
    u->has_thread = failure == 0;
    return u->has_thread || error_errno(err, failure, "start the network thread");
}

uplink *uplink_new(int netns, const json_t *policy, error *err)
{
    uplink *u = xalloc(sizeof *u);
    *u = (uplink){netns, -1, -1, .lock = PTHREAD_MUTEX_INITIALIZER,
                  .policy = json_deep_copy(policy)};
    bool online = !json_is_true(json_object_get(policy, "offline")) && !uplink_obstacle();
    sem_init(&u->tap_settled, 0, 0);
    bool ready = network_policy_check(policy, err) && (!online || start_thread(u, err)) &&
                 (setns(netns, CLONE_NEWNET) == 0 || error_errno(err, errno, "enter the network"));
    if (!ready)
        uplink_free(TAKE(u));
    return u;
}

bool uplink_connect(uplink *u, error *err)
{
    if (u->has_thread && !make_tap(u, err))
        return false;
    sem_post(&u->tap_settled);
    return true;
}

void uplink_free(uplink *u)
{
    if (!u)
        return;
    if (u->has_thread) {
        eventfd_write(u->stop, 1);
        sem_post(&u->tap_settled);
        pthread_join(u->thread, NULL);
    }
    fd_close(&u->stop);
    json_decref(u->policy);
    json_decref(u->host_addresses);
    free(u);
}

bool uplink_set_policy(uplink *u, const json_t *policy, error *err)
{
    pthread_mutex_lock(&u->lock);
    bool taken = u->host_addresses ? load_rules(u, policy, u->host_addresses, err)
                                   : network_policy_check(policy, err);
    if (taken) {
        json_decref(u->policy);
        u->policy = json_deep_copy(policy);
    }
    pthread_mutex_unlock(&u->lock);
    return taken;
}
