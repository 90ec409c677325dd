/* Forking this interpreter into sandboxes, and for checkpoints. */
#include "python/native/binding.h"

#include "base/json.h"
#include "jupyter/channel.h"
#include "zygote/branches.h"

#include <fcntl.h>
#include <malloc.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>

enum { FIRST_PATIENCE_MS = 10, LAST_PATIENCE_MS = 5000 };

enum { BRANCH_IDLE_MS = 10 * 60 * 1000 };

enum { LARGEST_FILLER = 4096, MALLOC_SIZE_STEP = 16 };

/* MADV_COLLAPSE, which older C libraries do not name. */
enum { ADVICE_COLLAPSE = 25 };

/* Loading leaves free blocks all over the heap, and a child would copy a page for each one that it
 * fills. Once they are taken, for good, its new objects lie side by side. */
static void fill_malloc_holes(void)
{
    struct mallinfo2 heap = mallinfo2();
    /* A template may preload another malloc, all of whose blocks could lie below the top. */
    if (heap.arena == 0)
        return;
    const char *top = (char *)sbrk(0) - heap.keepcost;
    for (size_t size = LARGEST_FILLER; size > 0; size -= MALLOC_SIZE_STEP) {
        /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc) */
        for (const char *block; (block = malloc(size)) && block < top;)
            continue;
    }
}

/* A fork copies one entry for a huge page, and not 512. Linux before 6.1 refuses, to no harm. */
static void put_heap_in_huge_pages(void)
{
    size_t len = mallinfo2().arena;
    madvise((char *)sbrk(0) - len, len, ADVICE_COLLAPSE);
}

static const zygote_hooks hooks = {PyOS_BeforeFork, PyOS_AfterFork_Parent, PyOS_AfterFork_Child};

static PyObject *prepare_forks(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    transport_warm_up();
    fill_malloc_holes();
    put_heap_in_huge_pages();
    return Py_NewRef(Py_None);
}

static PyObject *start_branches(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    branch_key key;
    int router = branches_start(&hooks, &key);
    return Py_BuildValue("iy", router, key.text);
}

static PyObject *serve_forks(PyObject *module, PyObject *args)
{
    (void)module;
    int router;
    int is_branch;
    if (!PyArg_ParseTuple(args, "ip", &router, &is_branch))
        return NULL;
    /* Huge pages would be a copy of all that it shares with the zygote. */
    if (is_branch)
        fill_malloc_holes();
    error err;
    zygote_options options = {.router = router, .is_branch = is_branch, .idle_ms = BRANCH_IDLE_MS};
    AUTO_JSON json_t *request = zygote_serve(&hooks, &options, &err);
    if (!request)
        return raise_error(PyExc_EOFError, &err);
    AUTO_BUFFER buffer text = {0};
    json_write(&text, request);
    return bytes_from_span(buffer_span(&text));
}

/* Dies if one of malloc's locks was held at the fork, since nothing would ever release it. */
static void check_allocator(unsigned patience_ms)
{
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    sigprocmask(SIG_UNBLOCK, &alarm_only, NULL);
    sigaction(SIGALRM, &(struct sigaction){.sa_handler = SIG_DFL}, NULL);
    struct timeval patience = {patience_ms / 1000, (suseconds_t)(patience_ms % 1000) * 1000};
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value = patience}, NULL);
    /* It takes the lock of every arena in turn. */
    mallinfo2();
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

/* _Fork, tried again until the child can allocate. */
static pid_t fork_with_sound_allocator(void)
{
    for (unsigned patience_ms = FIRST_PATIENCE_MS; patience_ms <= LAST_PATIENCE_MS;
         patience_ms *= 2) {
        int ends[2];
        if (pipe2(ends, O_CLOEXEC) < 0)
            return -1;
        AUTO_FD int reader = ends[0];
        AUTO_FD int writer = ends[1];
        char sound = 1;
        pid_t pid = _Fork();
        if (pid < 0)
            return -1;
        if (pid == 0) {
            check_allocator(patience_ms);
            if (write(writer, &sound, 1) != 1)
                _exit(EXIT_FAILURE);
            return 0;
        }
        fd_close(&writer);
        if (TEMP_FAILURE_RETRY(read(reader, &sound, 1)) == 1)
            return pid;
        TEMP_FAILURE_RETRY(waitpid(pid, NULL, 0));
    }
    errno = EAGAIN;
    return -1;
}

/* OpenBLAS's fork handler waits for ever if another thread is in the middle of a product. */
static PyObject *fork_without_handlers(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    PyOS_BeforeFork();
    pid_t pid = fork_with_sound_allocator();
    int failure = errno;
    if (pid == 0) {
        kernel_note_fork();
        PyOS_AfterFork_Child();
    } else {
        PyOS_AfterFork_Parent();
    }
    errno = failure;
    return pid < 0 ? PyErr_SetFromErrno(PyExc_OSError) : PyLong_FromLong(pid);
}

PyMethodDef fork_methods[] = {
    {"fork_without_handlers", fork_without_handlers, METH_NOARGS, NULL},
    {"prepare_forks", prepare_forks, METH_NOARGS, NULL},
    {"start_branches", start_branches, METH_NOARGS, NULL},
    {"serve_forks", serve_forks, METH_VARARGS, NULL},
    {0},
};
