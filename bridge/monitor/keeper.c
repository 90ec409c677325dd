#include "monitor/keeper.h"

#include "base/clock.h"
#include "base/log.h"
#include "ipc/unix_socket.h"
#include "monitor/shim.h"
#include "monitor/spare_disk.h"
#include "monitor/zygotes.h"
#include "protocol/lease.h"
#include "protocol/monitor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A zygote that dies this often, this young, is given up. Kernels then start cold. */
enum { MAX_EARLY_DEATHS = 3, EARLY_DEATH_MS = 60 * 1000 };

enum { SHIMS_PER_ALLOWANCE = 64, LEASE_CHECK_MS = 250 };

typedef struct {
    void (*run)(const keeper_setup *setup, int control, error *err);
    int *callers_end;
    int control; /* held here, so that calls wait for a zygote that is being replaced */
    pid_t pid;
    int64_t started_ms;
    unsigned early_deaths;
} zygote;

typedef struct {
    keeper_setup setup;
    int starts;
    int signals;
    zygote zygotes[3];
    json_t *shims; /* a set of pids */
    size_t most_shims;
} keeper;

/* Closes *starts when the server has gone. */
static bool next_start(int *starts, fd_list *fds)
{
    char byte;
    ssize_t got = unix_socket_receive(*starts, &byte, 1, fds);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        fd_close(starts);
    return fds->count == KEEPER_FD_COUNT;
}

static void refuse_all(int starts, const error *failure)
{
    log_error("keeper_failed", "cause", failure->message);
    while (starts >= 0 && poll(&(struct pollfd){starts, POLLIN, 0}, 1, -1) > 0) {
        AUTO_FD_LIST fd_list fds = {0};
        if (next_start(&starts, &fds))
            frame_refuse(fds.fds[KEEPER_FD_CONNECTION], failure);
    }
}

/* The child keeps nothing that only the keeper uses. */
static pid_t fork_child(keeper *k, const zygote *served)
{
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    fd_close(&k->starts);
    fd_close(&k->signals);
    for (zygote *z = k->zygotes; z < k->zygotes + ARRAY_LEN(k->zygotes); z++)
        fd_close(z == served ? z->callers_end : &z->control);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, NULL);
    return 0;
}

static void start_zygote(keeper *k, zygote *z)
{
    z->started_ms = clock_monotonic_ms();
    z->pid = z->run && z->early_deaths < MAX_EARLY_DEATHS ? fork_child(k, z) : -1;
    if (z->pid < 0)
        fd_close(&z->control);
    if (z->pid != 0)
        return;
    error err = {0};
    z->run(&k->setup, z->control, &err);
    log_error("zygote_failed", "template", template_name(k->setup.template), "cause", err.message);
    _exit(1);
}

static void start_sandbox(keeper *k)
{
    AUTO_FD_LIST fd_list fds = {0};
    if (!next_start(&k->starts, &fds))
        return;
    k->setup.start_count++;
    pid_t pid = fork_child(k, NULL);
    if (pid == 0)
        shim_run(&k->setup, fds.fds[KEEPER_FD_REQUEST_FILE], fds.fds[KEEPER_FD_CONNECTION]);
    if (pid > 0) {
        json_object_setn_new_nocheck(k->shims, (const char *)&pid, sizeof pid, json_true());
        if (json_object_size(k->shims) > k->most_shims)
            zygotes_allow_for(&k->setup, k->most_shims += SHIMS_PER_ALLOWANCE);
        return;
    }
    error err = {0};
    error_errno(&err, errno, "fork a shim");
    frame_refuse(fds.fds[KEEPER_FD_CONNECTION], &err);
}

/* Orphans of the whole pid namespace end up here too. */
static void reap(keeper *k)
{
    struct signalfd_siginfo ignored;
    while (read(k->signals, &ignored, sizeof ignored) > 0) {
    }
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        json_object_deln(k->shims, (const char *)&pid, sizeof pid);
        for (zygote *z = k->zygotes; z < k->zygotes + ARRAY_LEN(k->zygotes); z++) {
            if (pid != z->pid)
                continue;
            bool early = clock_monotonic_ms() - z->started_ms < EARLY_DEATH_MS;
            z->early_deaths = early ? z->early_deaths + 1 : 0;
            start_zygote(k, z);
        }
    }
}

static bool open_control(zygote *z, error *err)
{
    return unix_socket_message_pair(z->callers_end, &z->control, err);
}

static void keep_spare_disk(const keeper_setup *setup, int control, error *err)
{
    prctl(PR_SET_NAME, "cb-spare-disk");
    spare_disk_serve(setup->config, setup->state, control);
    error_format(err, ERR_INTERNAL, "the process with the spare disk ended");
}

static bool open_sources(keeper *k, error *err)
{
    keeper_setup *setup = &k->setup;
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    k->signals = signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK);
    k->shims = json_object();
    k->zygotes[0] = (zygote){setup->config->with_zygotes ? zygotes_run_kernels : NULL,
                             .callers_end = &setup->kernel_zygote};
    k->zygotes[1] = (zygote){zygotes_run_supervisors, .callers_end = &setup->supervisor_zygote};
    k->zygotes[2] = (zygote){setup->config->has_disk_images ? keep_spare_disk : NULL,
                             .callers_end = &setup->spare_disk};
    /* A kernel can start cold instead of waiting for room. */
    return (k->signals >= 0 || error_errno(err, errno, "watch for signals")) &&
           open_control(&k->zygotes[0], err) && open_control(&k->zygotes[1], err) &&
           open_control(&k->zygotes[2], err) &&
           fcntl(setup->spare_disk, F_SETFL, O_NONBLOCK) == 0 &&
           fcntl(setup->kernel_zygote, F_SETFL, O_NONBLOCK) == 0;
}

/* As PID 1, it reaches no process beyond its own pid namespace. */
static void end_zygotes(const keeper *k)
{
    kill(-1, SIGKILL);
    cgroup_remove(k->setup.zygote_cgroup);
}

/* A node's lease may end while the host is suspended, when no timeout runs. */
static int longest_wait_ms(const lease *l)
{
    return l ? (int)MIN(lease_left_ms(l), LEASE_CHECK_MS) : -1;
}

/* When this returns, whatever is left in the keeper's pid namespace is killed. */
static void run(keeper *k, const lease *l)
{
    for (size_t i = 0; i < ARRAY_LEN(k->zygotes); i++)
        start_zygote(k, &k->zygotes[i]);
    while (k->starts >= 0 || json_object_size(k->shims) > 0) {
        struct pollfd events[] = {{k->starts, POLLIN, 0}, {k->signals, POLLIN, 0}};
        poll(events, ARRAY_LEN(events), longest_wait_ms(l));
        if (l && lease_left_ms(l) == 0) {
            log_warning("lease_ended");
            return;
        }
        if (events[0].revents)
            start_sandbox(k);
        if (events[1].revents)
            reap(k);
    }
}

static bool hand_out_socket(int connection, int *starts, error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0)
        return error_errno(err, errno, "make a socket pair");
    *starts = ends[0];
    AUTO_FD_LIST fd_list theirs = {{ends[1]}, 1};
    return frame_send_json(connection, FRAME_END, NULL, &theirs, err);
}

void keeper_start(const monitor_config *config, const json_t *request, int connection)
{
    static keeper k;
    error err = {0};
    k.setup = (keeper_setup){config, .template = request_template(config, request, &err)};
    if (!k.setup.template || !hand_out_socket(connection, &k.starts, &err)) {
        frame_send_error(connection, &err);
        return;
    }
    close(connection);
    bool is_prepared = keeper_setup_prepare(&k.setup, &err);
    if (fork() != 0)
        return;
    prctl(PR_SET_NAME, "cb-keeper");
    const lease *l;
    if (is_prepared && keeper_setup_settle(&k.setup, &err) && open_sources(&k, &err) &&
        zygotes_limit(&k.setup, &err) && lease_watch(k.setup.state, &l, &err))
        run(&k, l);
    else
        refuse_all(k.starts, &err);
    if (getpid() == 1)
        end_zygotes(&k);
}
