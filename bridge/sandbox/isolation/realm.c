#include "sandbox/isolation/realm.h"

#include "base/alloc.h"
#include "base/paths.h"
#include "ipc/unix_socket.h"
#include "sandbox/isolation/cgroup.h"

#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

struct realm {
    int launches; /* each message is one byte and a connection for a new supervisor */
};

/* The keeper has no use for the server's keys. It binds its libraries' symbols once, so that each
 * supervisor need not. */
static char **keeper_environment(void)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **kept = xalloc((count + 2) * sizeof *kept);
    kept[0] = "LD_BIND_NOW=1";
    for (size_t i = 0, next = 1; i < count; i++) {
        if (!strstr(environ[i], "_API_KEY="))
            kept[next++] = environ[i];
    }
    return kept;
}

static bool spawn_keeper(const char *template_dir, bool with_zygote, int log_fd, int launches,
                         error *err)
{
    AUTO_FREE char *program = paths_lib("cellbridge-supervisor");
    AUTO_FREE char *runtime = paths_lib("runtime");
    AUTO_FREE char **env = keeper_environment();
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, log_fd, STDERR_FILENO);
    posix_spawn_file_actions_adddup2(&actions, launches, STDIN_FILENO);
    pid_t pid;
    char *argv[] = {program, (char *)template_dir, runtime, with_zygote ? NULL : REALM_NO_ZYGOTE,
                    NULL};
    int failure = posix_spawn(&pid, program, &actions, NULL, argv, env);
    posix_spawn_file_actions_destroy(&actions);
    if (failure)
        return error_errno(err, failure, "run %s", program);
    /* It forks the keeper and exits, within milliseconds. */
    TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    return true;
}

realm *realm_new(const char *template_dir, bool with_zygote, int log_fd, error *err)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0, ends) < 0) {
        error_errno(err, errno, "make a socket pair");
        return NULL;
    }
    AUTO_FD int ours = ends[0];
    AUTO_FD int theirs = ends[1];
    if (!spawn_keeper(template_dir, with_zygote, log_fd, theirs, err))
        return NULL;
    realm *r = xalloc(sizeof *r);
    r->launches = TAKE_FD(ours);
    return r;
}

void realm_free(realm *r)
{
    if (r)
        fd_close(&r->launches);
    free(r);
}

int realm_launch(realm *r, error *err)
{
    AUTO_FD int ours = -1;
    AUTO_FD int theirs = -1;
    if (!unix_socket_pair(&ours, &theirs, err))
        return -1;
    if (unix_socket_send(r->launches, SPAN("+"), SPAN(""), &(fd_list){{theirs}, 1}) >= 0)
        return TAKE_FD(ours);
    error_errno(err, errno, "launch a supervisor");
    return -1;
}

void realm_sweep(const char *sandbox_id)
{
    /* Init was sent SIGKILL when its supervisor died; only a freezer can have kept it. */
    cgroup_layout layout;
    cgroup_layout_find(&layout);
    cgroup *leftover = cgroup_new(&layout, sandbox_id);
    cgroup_remove(leftover);
    cgroup_free(leftover);
}
