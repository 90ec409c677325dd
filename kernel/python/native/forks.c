/* Forking this interpreter into sandboxes, and for checkpoints. */
#include "python/native/binding.h"

#include "base/json.h"
#include "zygote/zygote.h"

static PyObject *serve_forks(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    const zygote_hooks hooks = {PyOS_BeforeFork, PyOS_AfterFork_Parent, PyOS_AfterFork_Child};
    error err;
    AUTO_JSON json_t *request = zygote_serve(&hooks, &err);
    if (!request)
        return raise_error(PyExc_EOFError, &err);
    AUTO_BUFFER buffer text = {0};
    json_write(&text, request);
    return bytes_from_span(buffer_span(&text));
}

/* OpenBLAS's fork handler waits for ever if another thread is in the middle of a product. */
static PyObject *fork_without_handlers(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    PyOS_BeforeFork();
    pid_t pid = _Fork();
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
    {"serve_forks", serve_forks, METH_NOARGS, NULL},
    {0},
};
