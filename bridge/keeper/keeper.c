#include "keeper/keeper.h"

#include "base/clock.h"
#include "base/log.h"
#include "ipc/unix_socket.h"
#include "jupyter/channel.h"
#include "supervisor/supervisor.h"

#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

/* A zygote that dies this often, this young, is given up, and kernels start cold. */
enum { MAX_EARLY_DEATHS = 3, EARLY_DEATH_MS = 60 * 1000 };

typedef struct {
    realm_seat *seat;
    save_turns *save_turns;
    int launches;
    int signals;
    int zygote_control; /* held here, so that calls wait for a zygote that is being replaced */
    pid_t zygote_pid;
    int64_t zygote_started_ms;
    unsigned early_deaths;
    json_t *supervisors; /* a set of pids */
} keeper;

/* Closes *launches when the server has gone. */
static int next_launch(int *launches)
{
    char byte;
    AUTO_FD_LIST fd_list fds = {0};
    ssize_t got = unix_socket_receive(*launches, &byte, 1, &fds);
    if (got == 0 || (got < 0 && errno != EAGAIN))
        fd_close(launches);
    return fds.count > 0 ? TAKE_FD(fds.fds[0]) : -1;
}

/* Reads the request first, since closing on unread bytes would lose the answer. */
static void refuse(int connection, const error *failure)
{
    AUTO_JSON json_t *request = frame_receive_json(connection, 64 * MIB, NULL, NULL);
    frame_send_error(connection, failure);
}

void keeper_refuse(int launches, const error *failure)
{
    while (launches >= 0 && poll(&(struct pollfd){launches, POLLIN, 0}, 1, -1) > 0) {
        AUTO_FD int connection = next_launch(&launches);
        if (connection >= 0)
            refuse(connection, failure);
    }
}

/* The zygote's parent is a process of its own, as making its root changes the maker's mounts. */
static void start_zygote(keeper *k)
{
    k->zygote_started_ms = clock_monotonic_ms();
    k->zygote_pid = k->early_deaths < MAX_EARLY_DEATHS ? fork() : -1;
    if (k->zygote_pid < 0)
        fd_close(&k->zygote_control);
    if (k->zygote_pid != 0)
        return;
    fd_close(&k->launches);
    error err = {0};
    pid_t pid = seat_start_zygote(k->seat, k->zygote_control, &err);
    if (pid > 0) {
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
        error_set(&err, ERR_INTERNAL, "it ended");
    }
    log_error("zygote_failed", "template", template_name(k->seat->template), "cause", err.message);
    _exit(1);
}

static void launch(keeper *k)
{
    AUTO_FD int connection = next_launch(&k->launches);
    if (connection < 0)
        return;
    k->seat->launch_count++;
    pid_t pid = fork();
    if (pid == 0) {
        fd_close(&k->launches);
        fd_close(&k->signals);
        fd_close(&k->zygote_control);
        sigset_t none;
        sigemptyset(&none);
        sigprocmask(SIG_SETMASK, &none, NULL);
        prctl(PR_SET_NAME, "cb-supervisor");
        _exit(supervisor_main(k->seat, k->save_turns, TAKE_FD(connection)));
    }
    if (pid > 0) {
        json_object_setn_new_nocheck(k->supervisors, (const char *)&pid, sizeof pid, json_true());
        return;
    }
    error err = {0};
    error_errno(&err, errno, "fork a supervisor");
    refuse(connection, &err);
}

/* Orphans of the whole realm end up here too. */
static void reap(keeper *k)
{
    struct signalfd_siginfo ignored;
    while (read(k->signals, &ignored, sizeof ignored) > 0) {
    }
    for (pid_t pid; (pid = waitpid(-1, NULL, WNOHANG)) > 0;) {
        json_object_deln(k->supervisors, (const char *)&pid, sizeof pid);
        if (pid == k->zygote_pid) {
            bool early = clock_monotonic_ms() - k->zygote_started_ms < EARLY_DEATH_MS;
            k->early_deaths = early ? k->early_deaths + 1 : 0;
            start_zygote(k);
        }
    }
}

static bool open_sources(keeper *k, error *err)
{
    sigset_t child_ended;
    sigemptyset(&child_ended);
    sigaddset(&child_ended, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child_ended, NULL);
    k->signals = signalfd(-1, &child_ended, SFD_CLOEXEC | SFD_NONBLOCK);
    k->save_turns = save_turns_new((unsigned)CPU_COUNT(&k->seat->cpus));
    int ends[2];
    if (!k->save_turns || k->signals < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return error_errno(err, errno, "start a keeper");
    k->seat->zygote = ends[0];
    k->zygote_control = ends[1];
    fcntl(k->seat->zygote, F_SETFL, O_NONBLOCK);
    return true;
}

void keeper_run(realm_seat *seat, bool with_zygote, int launches)
{
    AUTO_JSON json_t *supervisors = json_object();
    keeper k = {.seat = seat, .launches = launches, .supervisors = supervisors};
    error err = {0};
    if (!open_sources(&k, &err)) {
        keeper_refuse(launches, &err);
        return;
    }
    if (with_zygote)
        start_zygote(&k);
    else
        fd_close(&k.zygote_control);
    transport_warm_up();
    while (k.launches >= 0 || json_object_size(supervisors) > 0) {
        struct pollfd events[] = {{k.launches, POLLIN, 0}, {k.signals, POLLIN, 0}};
        poll(events, ARRAY_LEN(events), -1);
        if (events[0].revents)
            launch(&k);
        if (events[1].revents)
            reap(&k);
    }
}
