#include "base/process.h"
#include "unit.h"
#include "zygote/call.h"
#include "zygote/zygote.h"

#include <poll.h>
#include <sys/socket.h>
#include <sys/wait.h>

enum { IDLE_MS = 1, LONG_AFTER_IDLE_MS = 50 };

/* In place of the C library's, which needs privilege. A kernel here never joins a sandbox. */
int setns(int fd, int type)
{
    (void)fd;
    (void)type;
    return 0;
}

static void do_nothing(void)
{
}

static const zygote_hooks hooks = {do_nothing, do_nothing, do_nothing};

static void make_control(int ends[2])
{
    assert_int_equal(socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends), 0);
}

/* Consumes *control. */
static pid_t start(int *control, bool is_branch)
{
    pid_t pid = fork();
    if (pid == 0) {
        int fds[] = {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO, *control};
        zygote_options options = {.router = -1, .is_branch = is_branch, .idle_ms = IDLE_MS};
        error err;
        _exit(!process_place_fds(fds, ARRAY_LEN(fds)) || zygote_serve(&hooks, &options, &err));
    }
    fd_close(control);
    return pid;
}

static void assert_lives_on(int control)
{
    assert_int_equal(poll(&(struct pollfd){.fd = control}, 1, LONG_AFTER_IDLE_MS), 0);
}

static void assert_ends(pid_t pid)
{
    int status;
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_int_equal(status, 0);
}

static void a_branch_ends_by_itself_but_only_after_its_last_kernel(void **state)
{
    (void)state;
    int ends[2];
    make_control(ends);
    AUTO_FD int control = ends[0];
    int call = zygote_call_fork(control, STDERR_FILENO, NULL, NULL);
    assert_true(call >= 0);
    pid_t branch = start(&ends[1], true);
    char ready;
    assert_int_equal(recv(control, &ready, 1, 0), 1);
    assert_lives_on(control);
    fd_close(&call);
    assert_ends(branch);
}

static void a_zygote_ends_only_with_its_control_socket(void **state)
{
    (void)state;
    int ends[2];
    make_control(ends);
    pid_t zygote = start(&ends[1], false);
    assert_lives_on(ends[0]);
    fd_close(&ends[0]);
    assert_ends(zygote);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_branch_ends_by_itself_but_only_after_its_last_kernel),
        cmocka_unit_test(a_zygote_ends_only_with_its_control_socket),
    };
    return RUN_TESTS(tests);
}
