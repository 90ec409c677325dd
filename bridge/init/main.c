/* PID 1 of a sandbox. It starts already confined, with the bridge's socket on descriptor 3.
 * The main thread reaps, accepts and relays ports, and sleeps without a timer in between. */
#include "base/privilege.h"
#include "init/commands/job.h"
#include "init/dial.h"
#include "init/dispatch.h"
#include "init/files/watch_service.h"
#include "ipc/abstract_socket.h"
#include "ipc/spawn.h"
#include "protocol/init.h"

#include <err.h>
#include <malloc.h>
#include <poll.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/stat.h>

enum { ACCEPT_RETRY_MS = 50 };

/* Every signal stays blocked in every thread, so no system call here is ever interrupted. */
static int open_signals(void)
{
    sigset_t all;
    sigfillset(&all);
    sigprocmask(SIG_SETMASK, &all, NULL);
    signal(SIGCHLD, SIG_DFL);
    return signalfd(-1, &all, SFD_CLOEXEC);
}

static void accept_call(const init_state *state, int listener, init_caller caller)
{
    int socket = accept4(listener, NULL, NULL, SOCK_CLOEXEC);
    if (socket >= 0)
        init_dispatch(state, socket, caller);
    else
        poll(NULL, 0, ACCEPT_RETRY_MS); /* out of descriptors: wait for some, without spinning */
}

int main(void)
{
    /* Only `user` can make a file in a mounted folder. */
    if (geteuid() == 0 && !privilege_make_files_as(SPAWN_USER_ID))
        err(1, "start");
    /* That change of ids cleared it, and the sandbox must end with its shim. */
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    /* Keeps the sandbox's code from tracing init or opening its descriptors through /proc. */
    prctl(PR_SET_DUMPABLE, 0);
    /* An arena per thread would hold memory that an idle sandbox has no use for. */
    mallopt(M_ARENA_MAX, 1);
    umask(022);

    int signals = open_signals();
    int sudo_listener = abstract_socket_listen(INIT_SUDO_SOCKET, 0);
    int dial_epoll = epoll_create1(EPOLL_CLOEXEC);
    if (signals < 0 || sudo_listener < 0 || dial_epoll < 0)
        err(1, "start");
    child_table *children = child_table_new();
    init_state state = {children, job_table_new(children), watcher_table_new(), dial_epoll};
    for (;;) {
        struct pollfd watched[] = {{signals, POLLIN, 0},
                                   {INIT_LISTENER_FD, POLLIN, 0},
                                   {sudo_listener, POLLIN, 0},
                                   {dial_epoll, POLLIN, 0}};
        poll(watched, ARRAY_LEN(watched), -1);
        struct signalfd_siginfo received;
        if (watched[0].revents && read(signals, &received, sizeof received) > 0)
            child_table_reap(state.children);
        if (watched[1].revents)
            accept_call(&state, INIT_LISTENER_FD, INIT_CALLER_BRIDGE);
        if (watched[2].revents)
            accept_call(&state, sudo_listener, INIT_CALLER_SANDBOX);
        if (watched[3].revents)
            dial_serve(dial_epoll);
    }
}
