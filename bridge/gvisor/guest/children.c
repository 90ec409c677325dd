#include "gvisor/guest/children.h"

#include "base/alloc.h"
#include "base/file.h"
#include "base/paths.h"
#include "base/privilege.h"
#include "base/string_list.h"
#include "gvisor/guest/group.h"
#include "gvisor/guest/root.h"
#include "gvisor/guest_calls.h"
#include "ipc/json_file.h"
#include "ipc/spawn.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/container.h"
#include "protocol/init.h"
#include "protocol/shim.h"
#include "templates/layered_image.h"

#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/socket.h>
#include <sys/syscall.h>

/* What a fork needs to join the sandbox, and then to give these up for good. */
static const uint64_t entering =
    PRIVILEGE(CAP_SYS_ADMIN) | PRIVILEGE(CAP_SYS_CHROOT) | PRIVILEGE(CAP_SETPCAP);

static void run_kernel_zygote(const template *t, int control)
{
    char **argv = string_list_from_array(template_zygote_argv(t));
    if (unshare(CLONE_NEWNS) == 0 && root_enter_template(NULL) &&
        privilege_drop(SPAWN_USER_ID, SPAWN_USER_ID, entering, NULL) &&
        process_place_fds((int[]){-1, -1, -1, control}, 4))
        execve(argv[0], argv, string_list_from_env(template_env(t)));
}

static void run_supervisor_zygote(const template *t, int control)
{
    int manifest = json_file_new(template_manifest(t), NULL);
    if (process_place_fds((int[]){manifest, -1, STDERR_FILENO, control}, SUPERVISOR_CONTROL_FD + 1))
        execve(GUEST_PROGRAMS GUEST_SUPERVISOR, (char *[]){SUPERVISOR_PROGRAM, NULL},
               (char *[]){"LD_BIND_NOW=1", NULL});
}

static bool start_zygote(const template *t, void (*run)(const template *t, int control),
                         int *callers_end, error *err)
{
    AUTO_FD int theirs = -1;
    if (!unix_socket_message_pair(callers_end, &theirs, err))
        return false;
    pid_t pid = fork();
    if (pid < 0)
        return error_errno(err, errno, "start a zygote");
    if (pid == 0) {
        process_reset_signals();
        run(t, theirs);
        _exit(1);
    }
    return true;
}

bool children_start_zygotes(children *c, error *err)
{
    return start_zygote(c->template, run_kernel_zygote, &c->kernel_zygote, err) &&
           start_zygote(c->template, run_supervisor_zygote, &c->supervisor_zygote, err);
}

/* A zygote closes what it cannot use, once it has loaded enough to look. */
static void await_zygote(int control, span message)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, NULL))
        return;
    unix_socket_send(control, message, SPAN(""), &(fd_list){{theirs}, 1});
    fd_close(&theirs);
    TEMP_FAILURE_RETRY(poll(&(struct pollfd){ours, POLLIN, 0}, 1, -1));
}

void children_await_zygotes(const children *c)
{
    await_zygote(c->kernel_zygote, SPAN("+"));
    await_zygote(c->supervisor_zygote,
                 (span){(const char *)&(supervisor_launch){0}, sizeof(supervisor_launch)});
}

typedef void child_fn(const children *c, const json_t *launch, int *report, error *err);

/* Waits until the child has run a program or returned, and gives its pid, or -1 if it failed. */
static pid_t run_child(const children *c, const json_t *launch, unsigned long namespaces,
                       child_fn *run, error *err)
{
    int report[2];
    pid_t pid = pipe2(report, O_CLOEXEC) < 0
                    ? -1
                    : (pid_t)syscall(SYS_clone, namespaces | SIGCHLD, 0, 0, 0, 0);
    if (pid < 0) {
        error_errno(err, errno, "start a process");
        return -1;
    }
    if (pid == 0) {
        error failure = {0};
        run(c, launch, &report[1], &failure);
        span text = {(const char *)&failure, failure.code ? sizeof failure : 0};
        _exit(!file_write_all(report[1], text, NULL));
    }
    close(report[1]);
    AUTO_FD int outcome = report[0];
    return TEMP_FAILURE_RETRY(read(outcome, err, sizeof *err)) == 0 ? pid : -1;
}

static void run_init(const children *c, const json_t *launch, int *report, error *err)
{
    json_t *variables = layered_image_environment(c->template, json_object_get(launch, "env"));
    int listener = unix_socket_listen(AT_FDCWD, GUEST_FOLDER "/" INIT_SOCKET_NAME, err);
    const zygote_target *target = &c->target;
    if (listener < 0 || !root_enter_sandbox(launch, err) ||
        !process_limits_apply(&target->process_limits, target->cgroups.fds, 1, err) ||
        !privilege_drop(0, 0, CONTAINER_ROOT_CAPABILITIES, err))
        return;
    char *argv[] = {PATHS_RUNTIME_MOUNT "/bin/init", NULL};
    process_reset_signals();
    if (setsid() >= 0 &&
        process_place_fds((int[]){-1, -1, -1, listener, *report}, INIT_LISTENER_FD + 2) &&
        fcntl(*report = INIT_LISTENER_FD + 1, F_SETFD, FD_CLOEXEC) == 0)
        execve(argv[0], argv, string_list_from_env(variables));
    error_errno(err, errno, "run init");
}

/* NOLINTNEXTLINE(readability-non-const-parameter): it is a child_fn. */
static void add_mounts(const children *c, const json_t *launch, int *report, error *err)
{
    (void)report;
    if (root_add_mounts(json_object_get(launch, "mounts"), c->target.namespaces[0], err))
        _exit(0);
}

static int open_namespace(pid_t pid, const char *name)
{
    AUTO_FREE char *path = xasprintf("/proc/%d/ns/%s", pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

static bool start_init(children *c, const json_t *launch, error *err)
{
    /* The cgroup counts processes, and unlike this limit it can be changed for all of them. */
    c->target = zygote_target_for((process_limits){.max_processes = UINT32_MAX});
    sched_getaffinity(0, sizeof(cpu_set_t), &c->target.process_limits.cpus);
    c->target.cgroups = (fd_list){{group_open_members(GROUP_SANDBOX)}, 1};
    if ((c->init = run_child(c, launch, CLONE_NEWPID | CLONE_NEWNS, run_init, err)) < 0)
        return false;
    c->pid_namespace = open_namespace(c->init, "pid");
    /* It has no other namespace of its own, and to enter this one again does no harm. */
    for (size_t i = 0; i < ZYGOTE_NS_COUNT; i++)
        c->target.namespaces[i] = open_namespace(c->init, "mnt");
    if (layered_image_is_in(json_object_get(launch, "env")))
        fd_close(&c->kernel_zygote);
    return true;
}

bool children_launch(children *c, const json_t *launch, error *err)
{
    sandbox_limits limits = sandbox_limits_from_json(json_object_get(launch, "limits"));
    bool has_mounts = json_array_size(json_object_get(launch, "mounts")) > 0;
    return group_limit_processes(GROUP_SANDBOX, limits.max_processes, err) &&
           (c->init > 0 || start_init(c, launch, err)) &&
           (TAKE_VALUE(c->has_mounts, has_mounts) || !has_mounts ||
            run_child(c, launch, 0, add_mounts, err) > 0);
}

int children_fork_kernel(const children *c)
{
    AUTO_FD int call = zygote_call_fork(c->kernel_zygote, c->pid_namespace, NULL, NULL);
    return call >= 0 && zygote_call_admit(call, &c->target, NULL) ? TAKE_FD(call) : -1;
}

int children_start_supervisor(const children *c, const json_t *request, int connection,
                              int first_kernel, int oom_events)
{
    AUTO_FD int channel = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_message_pair(&channel, &theirs, NULL))
        return -1;
    AUTO_FD int root = file_open_dir(AT_FDCWD, GUEST_FOLDER, NULL);
    AUTO_FD int network = open_namespace(getpid(), "net");
    AUTO_FD int members = group_open_members(GROUP_SUPERVISOR);
    supervisor_launch launch = {.ran_out_of_memory =
                                    json_is_true(json_object_get(request, "ran_out_of_memory"))};
    snprintf(launch.lost_memory, sizeof launch.lost_memory, "%s",
             json_get_string(request, "lost_memory") ?: "");
    fd_list fds = {{[LAUNCH_FD_SHIM] = theirs,
                    [LAUNCH_FD_CONNECTION] = connection,
                    [LAUNCH_FD_ROOT] = root,
                    [LAUNCH_FD_NETWORK] = network,
                    [LAUNCH_FD_CGROUP] = members,
                    [LAUNCH_FD_OOM_EVENTS] = oom_events,
                    [LAUNCH_FD_KERNEL] = first_kernel},
                   first_kernel >= 0 ? LAUNCH_FD_COUNT : LAUNCH_FD_KERNEL};
    pid_t pid;
    bool is_sent =
        unix_socket_send(c->supervisor_zygote, (span){(const char *)&launch, sizeof launch},
                         SPAN(""), &fds) > 0;
    fd_close(&theirs);
    return is_sent && unix_socket_receive(channel, (char *)&pid, sizeof pid, NULL) > 0
               ? TAKE_FD(channel)
               : -1;
}
