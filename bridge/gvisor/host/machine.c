/* runsc's answers come from gVisor, and the guest's from inside it. So of the first only an exit
 * code and some text are taken, and the second are read by a process with no privilege. */
#include "gvisor/host/machine.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/log.h"
#include "base/privilege.h"
#include "gvisor/guest_calls.h"
#include "gvisor/host/bundle.h"
#include "ipc/frame.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/netdev.h"
#include "isolation/linux/seccomp_rules.h"
#include "isolation/linux/syscall_filter.h"
#include "protocol/network.h"

#include <poll.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>

#define STATE_DIR "/state"
#define PID_FILE STATE_DIR "/gvisor.pid"
#define NAME "sandbox"

enum {
    /* Loading and saving take as long as the disk does. */
    ANSWER_TIMEOUT_S = 10 * 60,
    QUIET_TIMEOUT_MS = 30 * 1000,
    EXIT_TIMEOUT_MS = 5 * 1000,
    PIPE_BYTES = 1024 * 1024,
    MAX_COMPLAINT_BYTES = 400,
};

static pid_t run_runsc(const machine *m, const char *const *command, const int fds[3])
{
    static const char *const flags[] = {
        GVISOR_RUNSC "/runsc",
        "--root=" STATE_DIR,
        "--ignore-cgroups",       /* the shim has made them */
        "--in-sandbox-cgroup=v2", /* for its freezer */
        "--overlay2=none",
        "--file-access-mounts=exclusive",
        "--network=sandbox",
        "--gso=false",
        "--allow-live-tcp-migration=true",
        "--gofer-network-namespace=host", /* that is, the sandbox's */
        "--host-settings=ignore",
        "--platform_device_path=kvm=" GVISOR_KVM,
        "--restore-spec-validation=ignore",
    };
    pid_t pid = fork();
    if (pid != 0)
        return pid;
    const char *argv[ARRAY_LEN(flags) + 16] = {0};
    const char **next = mempcpy(argv, flags, sizeof flags);
    *next++ = xasprintf("--platform=%s", m->platform);
    while (*command)
        *next++ = *command++;
    *next = NAME;
    process_reset_signals();
    if (process_place_fds(fds, 3))
        execv(argv[0], (char **)argv);
    _exit(127);
}

__attribute__((noreturn)) static void become_relay(const machine *m, int in, int out, int control)
{
    static const char calls[] = "accept4 brk clock_gettime close epoll_create1 epoll_ctl "
                                "epoll_pwait epoll_wait exit_group fcntl madvise mmap mremap "
                                "munmap read recvfrom recvmsg sendmsg sendto shutdown write";
    const int fds[] = {in, out, -1, control, m->listeners[0], m->listeners[1]};
    scmp_filter_ctx rules = seccomp_begin();
    buffer filter = {0};
    bool is_confined =
        seccomp_finish(rules, rules && seccomp_add_names(rules, SCMP_ACT_ALLOW, calls), &filter,
                       NULL) &&
        process_place_fds(fds, ARRAY_LEN(fds)) && privilege_drop(0, 0, 0, NULL) &&
        syscall_filter_install(buffer_span(&filter), NULL);
    _exit(!is_confined || !relay_run(&(relay_ends){.in = 0, .out = 1, .control = 3, {4, 5}}));
}

/* The first line says why; a crash goes on with stacks. */
static void read_complaint(int pipe_end, error *out)
{
    char text[MAX_COMPLAINT_BYTES + 1] = {0};
    fcntl(pipe_end, F_SETFL, O_NONBLOCK);
    ssize_t got = read(pipe_end, text, MAX_COMPLAINT_BYTES);
    AUTO_JSON json_t *line = json_from_text((span){text, got > 0 ? strcspn(text, "\n") : 0});
    if (strstr(text, "flag provided but not defined") || strstr(text, "invalid value"))
        error_format(out, ERR_UNSUPPORTED, "this runsc is too old: " GVISOR_HOW_TO_INSTALL);
    else
        error_format(out, ERR_INTERNAL, "%s", got > 0 ? json_string_value(line) : "runsc ended");
}

/* As PID 1 of the container, this process has every other as a descendant. */
static void end(machine *m, error *cause)
{
    AUTO_FD int runsc = process_open(m->runsc);
    process_await(runsc, EXIT_TIMEOUT_MS);
    kill(-1, SIGKILL);
    while (wait(NULL) > 0) {
    }
    read_complaint(m->complaints, cause);
    fd_close(&m->complaints);
    fd_close(&m->control);
    file_remove_tree(AT_FDCWD, STATE_DIR, NULL);
    /* runsc took the tap's addresses, and the next needs to find them. */
    (void)!netdev_configure_tap(NULL);
}

void machine_log_end(machine *m)
{
    struct pollfd complaints = {m->complaints, POLLIN, 0};
    error cause;
    if (poll(&complaints, 1, 0) <= 0 || !(complaints.revents & POLLIN))
        return;
    read_complaint(m->complaints, &cause);
    log_error("gvisor_failed", "cause", cause.message);
}

static bool spawn(machine *m, const char *image, error *err)
{
    AUTO_FD_LIST fd_list ours = {{-1, -1, -1, -1, -1, -1, -1, -1}, 8};
    int *inward = ours.fds, *outward = inward + 2, *errors = inward + 4, *control = inward + 6;
    if (pipe2(inward, O_CLOEXEC) < 0 || pipe2(outward, O_CLOEXEC) < 0 ||
        pipe2(errors, O_CLOEXEC | O_NONBLOCK) < 0 ||
        socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, control) < 0)
        return error_errno(err, errno, "make pipes");
    fcntl(inward[0], F_SETPIPE_SZ, PIPE_BYTES);
    fcntl(outward[0], F_SETPIPE_SZ, PIPE_BYTES);
    const char *boot[] = {"run", "--bundle=" BUNDLE_DIR, "--pid-file=" PID_FILE, NULL};
    const char *restore[] = {"restore", boot[1], boot[2], "--image-path", image, NULL};
    m->runsc = run_runsc(m, image ? restore : boot, (int[]){inward[0], outward[1], errors[1]});
    m->relay = m->runsc < 0 ? -1 : fork();
    if (m->relay == 0)
        become_relay(m, outward[0], inward[1], control[1]);
    m->control = TAKE_FD(control[0]);
    m->complaints = TAKE_FD(errors[0]);
    return m->relay > 0 || error_errno(err, errno, "start runsc");
}

bool machine_start(machine *m, const char *image, error *err)
{
    if (!file_make_dirs(AT_FDCWD, STATE_DIR, 0700, err) || !spawn(m, image, err))
        return false;
    if (machine_call(m, json_pack("{ss}", "op", GUEST_PING), NULL))
        return true;
    end(m, err);
    return false;
}

bool machine_call(const machine *m, json_t *request, error *err)
{
    AUTO_JSON json_t *owned = request;
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return false;
    struct timeval timeout = {.tv_sec = ANSWER_TIMEOUT_S};
    setsockopt(ours, SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    setsockopt(ours, SOL_SOCKET, SO_RCVTIMEO, &timeout, sizeof timeout);
    relay_ask(m->control, RELAY_GUEST, theirs);
    fd_close(&theirs);
    frame_send_json(ours, FRAME_JSON, request, NULL, NULL);
    return gvisor_await_answer(ours, "gVisor did not answer", err);
}

static bool run_checkpoint(const machine *m, const char *image, error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC | O_NONBLOCK) < 0)
        return error_errno(err, errno, "make a pipe");
    AUTO_FD_LIST fd_list errors = {{ends[0], ends[1]}, 2};
    const char *command[] = {"checkpoint", "--leave-running", "--image-path", image, NULL};
    pid_t pid = run_runsc(m, command, (int[]){-1, -1, ends[1]});
    AUTO_FD int pidfd = process_open(pid);
    if (!process_await(pidfd, ANSWER_TIMEOUT_S * 1000))
        process_signal(pidfd, SIGKILL);
    int status = -1;
    if (pid > 0 && waitpid(pid, &status, 0) == pid && status == 0)
        return true;
    read_complaint(ends[0], err);
    return false;
}

bool machine_checkpoint(const machine *m, const char *image, error *err)
{
    char echo;
    while (recv(m->control, &echo, 1, MSG_DONTWAIT) == 1) {
    }
    bool is_quiet = relay_ask(m->control, RELAY_QUIET, -1) &&
                    poll(&(struct pollfd){m->control, POLLIN, 0}, 1, QUIET_TIMEOUT_MS) == 1 &&
                    recv(m->control, &echo, 1, 0) == 1;
    bool is_saved = is_quiet ? run_checkpoint(m, image, err)
                             : error_set(err, ERR_TIMEOUT, "gVisor did not answer");
    relay_ask(m->control, RELAY_RESUME, -1);
    return is_saved;
}

int machine_open_files(error *err)
{
    AUTO_BUFFER buffer pid = {0};
    if (!file_read(AT_FDCWD, PID_FILE, KIB, &pid, err))
        return -1;
    AUTO_FREE char *path = xasprintf("/proc/%s/fd", buffer_string(&pid));
    return file_open_dir(AT_FDCWD, path, err);
}
