/* cellbridge-volume: see protocol/volume.h. It starts with no privilege on the host, and each call
 * has a thread of its own. */
#include "base/alloc.h"
#include "base/number.h"
#include "init/volume/operations.h"
#include "ipc/unix_socket.h"
#include "isolation/linux/seccomp_rules.h"
#include "protocol/volume.h"

#include <err.h>
#include <malloc.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/stat.h>

/* Listing recurses once per folder, and a path has room for 2,048 of them. */
enum { STACK_SIZE = MIB };

static const char allowed_calls[] =
    /* files */
    "access close dup faccessat fadvise64 fchmod fchmodat fchown fcntl fstat fstatfs fsync "
    "getdents64 linkat lseek lstat mkdir mkdirat newfstatat open openat openat2 read readlink "
    "readlinkat renameat renameat2 stat statx unlinkat write "
    /* memory, threads and time */
    "brk clock_gettime exit exit_group futex geteuid getpid getrandom gettid madvise mmap mprotect "
    "mremap munmap restart_syscall rseq rt_sigprocmask set_robust_list sysinfo "
    /* connections that it is given */
    "poll ppoll recvmsg sendmsg";

static bool filter_system_calls(void)
{
    scmp_filter_ctx filter = seccomp_begin();
    bool is_loaded = filter && seccomp_add_names(filter, SCMP_ACT_ALLOW, allowed_calls) &&
                     seccomp_allow_when(filter, SCMP_SYS(clone),
                                        SCMP_A0(SCMP_CMP_MASKED_EQ, CLONE_THREAD, CLONE_THREAD)) &&
                     seccomp_load(filter) == 0;
    seccomp_release(filter);
    return is_loaded;
}

/* Posted as each call ends. */
static sem_t ended;

static void conclude(volume_call *c, const error *failure)
{
    init_call_finish(&c->call, failure);
    close(c->call.socket);
    json_decref(c->call.opening);
    json_decref(c->call.result);
    buffer_release(&c->call.text);
    free(c);
    sem_post(&ended);
}

static void *serve(void *call)
{
    error err = {0};
    conclude(call, operations_carry_out(call, &err) ? NULL : &err);
    return NULL;
}

static void start_call(int socket, allowance *space)
{
    volume_call *c = xalloc(sizeof *c);
    *c = (volume_call){{.socket = socket, .deadline_ms = DEADLINE_NEVER}, .space = space};
    if (!init_call_start_thread(serve, c, STACK_SIZE))
        conclude(c, &(error){ERR_BUSY, "the volume has too many calls under way"});
}

int main(void)
{
    int64_t limit_mb = 0;
    if (!number_parse(getenv(VOLUME_LIMIT_VARIABLE) ?: "", 0, INT32_MAX, &limit_mb))
        errx(2, "this program is started by `cellbridge serve`");
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NAME, "cb-volume");
    mallopt(M_ARENA_MAX, 1);
    signal(SIGPIPE, SIG_IGN);
    umask(022);
    if (!filter_system_calls())
        errx(1, "the system-call filter does not load");
    allowance *space = allowance_new((uint32_t)limit_mb);
    sem_init(&ended, 0, 0);
    size_t calls = 0;
    for (char byte;;) {
        AUTO_FD_LIST fd_list fds = {0};
        if (unix_socket_receive(VOLUME_CHANNEL_FD, &byte, 1, &fds) <= 0)
            break;
        if (fds.count != 1)
            continue;
        start_call(TAKE_FD(fds.fds[0]), space);
        for (calls++; sem_trywait(&ended) == 0;)
            calls--;
    }
    /* An upload names its file by /proc/self/fd, which is empty once this thread has ended. */
    while (calls > 0)
        calls -= sem_wait(&ended) == 0;
    _exit(0);
}
