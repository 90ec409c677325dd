/* cellbridge-supervisor. It starts as a zygote that reads only from its keeper's shims, and forks a
 * supervisor for each sandbox: see protocol/shim.h. A fork gives up every capability, and all files
 * but its sandbox's folder, before it reads anything else. So does READER_PROGRAM. */
#include "base/file.h"
#include "base/log.h"
#include "base/privilege.h"
#include "ipc/frame.h"
#include "ipc/json_file.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/service_filter.h"
#include "jupyter/channel.h"
#include "protocol/supervisor.h"
#include "supervisor/reader.h"
#include "supervisor/supervisor.h"

#include <sched.h>
#include <signal.h>
#include <sodium.h>
#include <stdio.h>
#include <sys/fsuid.h>
#include <sys/prctl.h>
#include <sys/resource.h>

/* For a flood that the resource watch is too late for, where no cgroup bounds memory. */
#define MAX_MEMORY_BYTES (4 * GIB)

static bool introduce_self(int shim, error *err)
{
    pid_t pid = getpid();
    AUTO_FD_LIST fd_list self = {{process_open(pid)}, 1};
    return unix_socket_send(shim, (span){(const char *)&pid, sizeof pid}, SPAN(""), &self) > 0 ||
           error_errno(err, errno, "reach the shim");
}

/* The keeper's log is shared by all its sandboxes. */
static bool leave_shared_log(int null)
{
    return dup2(null, STDIN_FILENO) >= 0 && dup2(null, STDOUT_FILENO) >= 0 &&
           dup2(null, STDERR_FILENO) >= 0;
}

static bool confine_to(int root, uint32_t uid, span filter, error *err)
{
    AUTO_FD int null = open("/dev/null", O_RDWR | O_CLOEXEC);
#ifndef __SANITIZE_ADDRESS__
    setrlimit(RLIMIT_DATA, &(struct rlimit){MAX_MEMORY_BYTES, MAX_MEMORY_BYTES});
#endif
    /* The folder is open to its new user alone, who must still be able to make it the root. */
    if (!leave_shared_log(null) || (setfsgid(uid), setfsuid(uid), fchdir(root)) < 0 ||
        chroot(".") < 0)
        return error_errno(err, errno, "enter the sandbox's folder");
    return privilege_drop(uid, uid, 0, err) && syscall_filter_install(filter, err);
}

static bool confine(const supervisor_launch *launch, fd_list *given, span filter, error *err)
{
    AUTO_FD int members = TAKE_FD(given->fds[LAUNCH_FD_CGROUP]);
    AUTO_FD int network = TAKE_FD(given->fds[LAUNCH_FD_NETWORK]);
    AUTO_FD int root = TAKE_FD(given->fds[LAUNCH_FD_ROOT]);
    service_filter_keep_reports();
    return introduce_self(given->fds[LAUNCH_FD_SHIM], err) &&
           file_write_all(members, SPAN("0"), err) &&
           (setns(network, CLONE_NEWNET) == 0 ||
            error_errno(err, errno, "enter the sandbox's network")) &&
           confine_to(root, launch->uid, filter, err);
}

__attribute__((noreturn)) static void become_reader(uint32_t uid)
{
    prctl(PR_SET_NAME, "cb-history");
    service_filter_keep_reports();
    error err = {0};
    AUTO_BUFFER buffer filter = {0};
    if (!service_filter_compile(SERVICE_SUPERVISOR, &filter, &err) ||
        !confine_to(READER_FD_FOLDER, uid, buffer_span(&filter), &err) ||
        !reader_answer(READER_FD_CONNECTION, &err))
        frame_send_error(READER_FD_CONNECTION, &err);
    _exit(0);
}

__attribute__((noreturn)) static void
become_supervisor(const template *t, span filter, const supervisor_launch *launch, fd_list *given)
{
    close(SUPERVISOR_CONTROL_FD);
    prctl(PR_SET_NAME, "cb-supervisor");
    error err = {0};
    int connection = given->fds[LAUNCH_FD_CONNECTION];
    shim_link shim = {
        .socket = given->fds[LAUNCH_FD_SHIM],
        .oom_events = given->fds[LAUNCH_FD_OOM_EVENTS],
        .first_kernel = given->count > LAUNCH_FD_KERNEL ? given->fds[LAUNCH_FD_KERNEL] : -1,
        .polices_memory = launch->polices_memory,
        .polices_disk = launch->polices_disk,
        .writes_volumes = launch->writes_volumes,
        .lost_memory = *launch->lost_memory ? launch->lost_memory : NULL,
        .ran_out_of_memory = launch->ran_out_of_memory,
    };
    if (confine(launch, given, filter, &err))
        supervisor_run(t, shim, connection, &err);
    frame_send_error(connection, &err);
    _exit(1);
}

static void serve(const template *t, span filter)
{
    for (supervisor_launch launch;;) {
        AUTO_FD_LIST fd_list given = {0};
        if (unix_socket_receive(SUPERVISOR_CONTROL_FD, (char *)&launch, sizeof launch, &given) !=
            sizeof launch)
            return;
        if (given.count >= LAUNCH_FD_KERNEL && fork() == 0)
            become_supervisor(t, filter, &launch, &given);
    }
}

int main(void)
{
    if (isatty(STDIN_FILENO)) {
        fputs("This program is started by `cellbridge serve`.\n", stderr);
        return 2;
    }
    prctl(PR_SET_NAME, "cb-supervisors");
    prctl(PR_SET_DUMPABLE, 0);
    /* Only this exact limit keeps a crash from the host's core dump helper. */
    setrlimit(RLIMIT_CORE, &(struct rlimit){1, 1});
    signal(SIGCHLD, SIG_IGN);
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    const char *reader_uid = getenv(READER_UID_VARIABLE);
    if (reader_uid)
        become_reader((uint32_t)strtoul(reader_uid, NULL, 10));
    /* One worker syncs while the other waits for a measurement of the disk. The default is four. */
    setenv("UV_THREADPOOL_SIZE", "2", 1);
    error err = {0};
    AUTO_BUFFER buffer filter = {0};
    AUTO_JSON json_t *manifest = json_file_read(STDIN_FILENO, TEMPLATE_MAX_MANIFEST_LEN, &err);
    AUTO_TEMPLATE template *t = manifest ? template_from_manifest("", manifest, &err) : NULL;
    if (!t || sodium_init() < 0 || !service_filter_compile(SERVICE_SUPERVISOR, &filter, &err)) {
        log_error("supervisors_failed", "cause", err.message);
        return 1;
    }
    transport_warm_up();
    serve(t, buffer_span(&filter));
    _exit(0);
}
