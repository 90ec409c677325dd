/* Two processes take part. The intermediate enters the outer user namespace, which the caller could
 * never leave again, and makes the child its sibling. Both report on one socket, which
 * exec closes. */
#include "isolation/linux/container.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/privilege.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/netdev.h"
#include "isolation/linux/procfs.h"
#include "isolation/linux/syscall_filter.h"

#include <poll.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#define HOST_NAME "sandbox"

enum { MAX_REPORT_LEN = 2 * sizeof(error) };

static bool prepare_network(error *err)
{
    return netdev_raise("lo", err) &&
           file_write(AT_FDCWD, "/proc/sys/net/ipv4/ip_unprivileged_port_start", SPAN("0"), 0, err);
}

/* All but the mount namespace. */
static bool make_namespaces(const container_spec *spec, error *err)
{
    int network = spec->shares_network ? 0 : CLONE_NEWNET;
    if (unshare(CLONE_NEWIPC | CLONE_NEWUTS | network) < 0)
        return error_errno(err, errno, "make namespaces");
    if (setsid() < 0 || sethostname(HOST_NAME, strlen(HOST_NAME)) < 0)
        return error_errno(err, errno, "set the host name");
    return spec->shares_network || prepare_network(err);
}

/* `attachments` is the root, and then the cgroups. */
static bool confine(const container_spec *spec, const fd_list *attachments, int inner_userns,
                    error *err)
{
    mount_plan whole = spec->mounts;
    whole.root = attachments->fds[0];
    if (unshare(CLONE_NEWNS) < 0)
        return error_errno(err, errno, "make namespaces");
    if (!mount_plan_enter(&whole, err) ||
        !process_limits_apply(&spec->process_limits, attachments->fds + 1, attachments->count - 1,
                              err))
        return false;
    if (inner_userns >= 0 && setns(inner_userns, CLONE_NEWUSER) < 0)
        return error_errno(err, errno, "enter the inner user namespace");
    if (!privilege_drop(spec->user, spec->user, spec->capabilities, err))
        return false;
    if (spec->cwd && chdir(spec->cwd) < 0)
        return error_errno(err, errno, "enter the folder %s", spec->cwd);
    return spec->filter.len == 0 || syscall_filter_install(spec->filter, err);
}

/* Returns only on failure, with *report still open. */
static void run_program(const container_spec *spec, int *report, error *err)
{
    fd_list fds = spec->fds;
    fds.fds[fds.count++] = *report;
    if (!process_place_fds(fds.fds, fds.count)) {
        error_errno(err, errno, "hand over descriptors");
        return;
    }
    *report = (int)spec->fds.count;
    fcntl(*report, F_SETFD, FD_CLOEXEC);
    process_reset_signals();
    /* Set last, as a change of ids clears it. A closed socket means that it is set too late. */
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    if (poll(&(struct pollfd){.fd = *report}, 1, 0) != 0)
        _exit(1);
    execve(spec->argv[0], spec->argv, spec->env);
    error_errno(err, errno, "run %s", spec->argv[0]);
}

static pid_t clone_child(const container_spec *spec, int *inner_userns, error *err)
{
    if (spec->outer_userns >= 0 && !userns_enter(spec->outer_userns, err))
        return -1;
    if (spec->ids.count > 0 && (*inner_userns = userns_new(spec->ids, err)) < 0)
        return -1;
    unsigned long flags = CLONE_PARENT | SIGCHLD | (spec->mounts.shares_pids ? 0 : CLONE_NEWPID);
    pid_t pid = (pid_t)syscall(SYS_clone, flags, NULL, NULL, NULL, NULL);
    if (pid < 0)
        error_errno(err, errno, "make namespaces");
    return pid;
}

__attribute__((noreturn)) static void intermediate(const container_spec *spec, int report)
{
    error err = {0};
    int inner_userns = -1;
    pid_t pid = clone_child(spec, &inner_userns, &err);
    if (pid > 0) {
        frame_send(report, FRAME_DATA, (span){(const char *)&pid, sizeof pid}, NULL, NULL);
        _exit(0);
    }
    /* A network is slow to make, so that overlaps with the caller's work on the root. A failure
     * is told only when the caller listens for it. */
    bool has_namespaces = pid == 0 && make_namespaces(spec, &err);
    frame attachments = {0};
    if (pid == 0 && frame_receive(report, 0, &attachments, &err) && has_namespaces &&
        confine(spec, &attachments.fds, inner_userns, &err))
        run_program(spec, &report, &err);
    frame_send_error(report, &err);
    _exit(1);
}

static bool await_child(container *c, error *err)
{
    AUTO_FRAME frame f = {0};
    if (!frame_receive(c->line, MAX_REPORT_LEN, &f, NULL))
        return error_set(err, ERR_INTERNAL, "the process that makes namespaces was killed");
    if (f.kind != FRAME_DATA)
        return frame_error(&f, err);
    memcpy(&c->child, f.payload.data, sizeof c->child);
    return true;
}

bool container_open(container *c, const container_spec *spec, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return false;
    pid_t intermediate_pid = fork();
    if (intermediate_pid == 0) {
        fd_close(&ours);
        intermediate(spec, theirs);
    }
    if (intermediate_pid < 0)
        return error_errno(err, errno, "fork");
    fd_close(&theirs);
    *c = (container){.line = TAKE_FD(ours), .intermediate = intermediate_pid};
    return await_child(c, err);
}

static void hang_up(container *c)
{
    fd_close(&c->line);
    TEMP_FAILURE_RETRY(waitpid(c->intermediate, NULL, 0));
}

bool container_run(container *c, int root, const fd_list *cgroups, error *err)
{
    fd_list attachments = {{root}, 1};
    for (size_t i = 0; i < cgroups->count; i++)
        attachments.fds[attachments.count++] = cgroups->fds[i];
    if (!frame_send(c->line, FRAME_DATA, SPAN(""), &attachments, err))
        return false;
    AUTO_FRAME frame f = {0};
    if (frame_receive(c->line, MAX_REPORT_LEN, &f, NULL))
        return frame_error(&f, err);
    hang_up(c);
    return true;
}

void container_abandon(container *c)
{
    if (c->line < 0)
        return;
    if (c->child > 0) {
        kill(c->child, SIGKILL);
        TEMP_FAILURE_RETRY(waitpid(c->child, NULL, 0));
    }
    hang_up(c);
}

/* A program that shares a pid namespace is measured alone. */
static void police(const container_spec *spec, pid_t pid, int proc_dir, uint64_t limit_bytes)
{
    if (!spec->mounts.shares_pids)
        procfs_enforce_memory(proc_dir, limit_bytes);
    if (procfs_process_bytes(pid) > limit_bytes)
        kill(pid, SIGKILL);
}

static void await_end(const container_spec *spec, pid_t pid, uint64_t policed_bytes)
{
    sigset_t stopping;
    sigemptyset(&stopping);
    sigaddset(&stopping, SIGTERM);
    sigaddset(&stopping, SIGINT);
    AUTO_FD int signals = signalfd(-1, &stopping, SFD_CLOEXEC);
    AUTO_FD int pidfd = process_open(pid);
    AUTO_FREE char *proc_path = xasprintf("/proc/%d/root/proc", pid);
    AUTO_FD int proc_dir = file_open_dir(AT_FDCWD, proc_path, NULL);
    struct pollfd events[] = {{pidfd, POLLIN, 0}, {signals, POLLIN, 0}};
    while (poll(events, ARRAY_LEN(events), policed_bytes ? PROCFS_POLICE_MS : -1) <= 0)
        police(spec, pid, proc_dir, policed_bytes ?: UINT64_MAX);
    kill(pid, SIGKILL);
}

bool container_run_to_end(const container_spec *spec, const fd_list *cgroups,
                          uint64_t policed_bytes, error *err)
{
    AUTO_CONTAINER container c = {.line = -1};
    if (!container_open(&c, spec, err) || !container_run(&c, spec->mounts.root, cgroups, err))
        return false;
    await_end(spec, c.child, policed_bytes);
    int status;
    if (TEMP_FAILURE_RETRY(waitpid(c.child, &status, 0)) < 0)
        return error_errno(err, errno, "wait for %s", spec->argv[0]);
    if (WIFSIGNALED(status))
        return error_set(err, ERR_INVALID, "killed by signal %d", WTERMSIG(status));
    return WEXITSTATUS(status) == 0 ||
           error_set(err, ERR_INVALID, "exit code %d", WEXITSTATUS(status));
}
