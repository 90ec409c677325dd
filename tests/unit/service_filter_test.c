/* What the server and a supervisor can no longer do, judged by whether it happens. */
#include "isolation/linux/service_filter.h"

#include "unit.h"

#include <fcntl.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

typedef enum { SYMLINK, HARD_LINK, FIFO, SIGNAL, THREAD_SIGNAL, EXEC, INET, INET6, UNIX } deed;

enum { DONE = 1, REFUSED = 2 };

static long attempt(deed what, pid_t victim)
{
    switch (what) {
    case SYMLINK:
        return symlink("file", "made");
    case HARD_LINK:
        return link("file", "made");
    case FIFO:
        return mkfifo("made", 0600);
    case SIGNAL:
        return kill(victim, 0);
    case THREAD_SIGNAL:
        return syscall(SYS_tgkill, victim, victim, 0);
    case EXEC:
        return execl("/bin/false", "false", NULL);
    case INET:
        return socket(AF_INET, SOCK_STREAM, 0);
    case INET6:
        return socket(AF_INET6, SOCK_DGRAM, 0);
    case UNIX:
        return socket(AF_UNIX, SOCK_STREAM, 0);
    }
    return -1;
}

/* With no program, it is the control. */
static int outcome_of(deed what, const buffer *program)
{
    pid_t victim = getpid();
    pid_t child = fork();
    if (child == 0) {
        if (program && !(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
                         syscall_filter_install(buffer_span(program), NULL)))
            _exit(0);
        _exit(attempt(what, victim) >= 0 || errno != ENOSYS ? DONE : REFUSED);
    }
    int status = 0;
    waitpid(child, &status, 0);
    unlink("made");
    return WEXITSTATUS(status);
}

static void check(service_kind kind, deed allowed_too)
{
    char folder[] = "/var/tmp/service-filter-test-XXXXXX";
    assert_int_equal(chdir(mkdtemp(folder)), 0);
    close(creat("file", 0600));
    AUTO_BUFFER buffer program = {0};
    assert_true(service_filter_compile(kind, &program, NULL));
    for (deed what = SYMLINK; what <= UNIX; what++) {
        assert_int_equal(outcome_of(what, NULL), DONE);
        assert_int_equal(outcome_of(what, &program),
                         what == UNIX || what == allowed_too ? DONE : REFUSED);
    }
    unlink("file");
    rmdir(folder);
}

static void those_on_the_host_are_left_with_unix_sockets(void **state)
{
    (void)state;
    check(SERVICE_SERVER, UNIX);
    check(SERVICE_ZEROMQ, UNIX);
}

static void a_supervisor_also_has_its_sandboxs_tcp(void **state)
{
    (void)state;
    check(SERVICE_SUPERVISOR, INET);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(those_on_the_host_are_left_with_unix_sockets),
        cmocka_unit_test(a_supervisor_also_has_its_sandboxs_tcp),
    };
    return RUN_TESTS(tests);
}
