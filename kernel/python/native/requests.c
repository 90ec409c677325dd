/* The kernel's life, and the way from a request to Python and back. */
#include "python/native/binding.h"

#include "base/alloc.h"

#include <signal.h>

#define REQUEST_CAPSULE "cellbridge_kernel.request"
#define SUBSHELL_CAPSULE "cellbridge_kernel.subshell"

static PyObject *request_tuple(const message_parts *request)
{
    return Py_BuildValue("NNN", bytes_from_span(request->header),
                         bytes_from_span(request->metadata), bytes_from_span(request->content));
}

static PyObject *call_execute(const binding *b, const cell *c)
{
    return PyObject_CallFunction(
        b->execute, "NNNLNNNNNN",
        PyUnicode_DecodeUTF8(c->code.data, (Py_ssize_t)c->code.len, "replace"),
        bytes_from_span(c->env_vars), bytes_from_span(c->user_expressions),
        (long long)c->execution_count, PyBool_FromLong(c->silent),
        PyBool_FromLong(c->store_history), PyBool_FromLong(c->agent),
        PyBool_FromLong(c->table_data), PyBool_FromLong(c->table_files), request_tuple(c->request));
}

static bool execute_with_gil(const binding *b, const cell *c, buffer *reply)
{
    AUTO_OBJECT PyObject *result = call_execute(b, c);
    int succeeded;
    span fields;
    if (!result || !PyArg_ParseTuple(result, "pO&", &succeeded, span_from_bytes, &fields)) {
        PyErr_WriteUnraisable(b->execute);
        return false;
    }
    buffer_add(reply, fields);
    return succeeded;
}

static bool on_execute(void *self, kernel *k, const cell *c, buffer *reply)
{
    (void)k;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool succeeded = execute_with_gil(self, c, reply);
    PyGILState_Release(gil);
    return succeeded;
}

static void free_request(PyObject *capsule)
{
    message_free(PyCapsule_GetPointer(capsule, REQUEST_CAPSULE));
}

/* What Python holds in order to reply, perhaps much later. */
static PyObject *reply_handle(const message_parts *request)
{
    message_parts address = {
        .routes = request->routes, .route_count = request->route_count, .header = request->header};
    return PyCapsule_New(message_new(&address, NULL), REQUEST_CAPSULE, free_request);
}

static PyObject *buffer_list(const message_parts *parts)
{
    AUTO_OBJECT PyObject *list = PyList_New(0);
    for (size_t i = 0; list && i < parts->buffer_count; i++) {
        AUTO_OBJECT PyObject *item = bytes_from_span(parts->buffers[i]);
        if (!item || PyList_Append(list, item) < 0)
            return NULL;
    }
    return TAKE(list);
}

static bool request_with_gil(const binding *b, const message *request)
{
    const message_parts *parts = message_get_parts(request);
    AUTO_OBJECT PyObject *taken =
        PyObject_CallFunction(b->request, "sNNN", message_type(request), request_tuple(parts),
                              buffer_list(parts), reply_handle(parts));
    if (!taken)
        PyErr_WriteUnraisable(b->request);
    return taken == Py_True;
}

static bool on_request(void *self, kernel *k, const message *request)
{
    (void)k;
    PyGILState_STATE gil = PyGILState_Ensure();
    bool taken = request_with_gil(self, request);
    PyGILState_Release(gil);
    return taken;
}

static void on_interrupt(void *self)
{
    /* system() ignores the signal while it waits, and a loop of such calls would never end.
     * This does nothing if it was the cell's Python code that chose to ignore it. */
    struct sigaction action;
    if (sigaction(SIGINT, NULL, &action) == 0 && action.sa_handler == SIG_IGN)
        PyErr_SetInterrupt();
    kernel_signal_cell(((const binding *)self)->kernel);
}

static bool on_subshell(void *self, subshell *child, const char *id)
{
    const binding *b = self;
    PyGILState_STATE gil = PyGILState_Ensure();
    PyObject *result = PyObject_CallFunction(b->start_subshell, "Ns",
                                             PyCapsule_New(child, SUBSHELL_CAPSULE, NULL), id);
    bool has_started = result != NULL;
    if (!has_started)
        PyErr_WriteUnraisable(b->start_subshell);
    Py_XDECREF(result);
    PyGILState_Release(gil);
    return has_started;
}

static bool read_options(PyObject *arguments, kernel_options *options)
{
    Py_ssize_t count = PyList_Size(arguments);
    AUTO_FREE char **argv = xalloc((size_t)(count + 1) * sizeof *argv);
    for (Py_ssize_t i = 0; i < count; i++) {
        if (!(argv[i] = PyBytes_AsString(PyList_GetItem(arguments, i))))
            return false;
    }
    error err;
    if (kernel_parse_arguments((int)count, argv, options, &err))
        return true;
    raise_error(PyExc_OSError, &err);
    return false;
}

static PyObject *start(PyObject *module, PyObject *args)
{
    binding *b = binding_of(module);
    PyObject *arguments;
    PyObject *execute;
    PyObject *request;
    PyObject *start_subshell;
    PyObject *get_parent;
    interpreter python = {.execute = on_execute,
                          .request = on_request,
                          .interrupt = on_interrupt,
                          .start_subshell = on_subshell};
    kernel_options options;
    if (!PyArg_ParseTuple(args, "O!yOOOO", &PyList_Type, &arguments, &python.info, &execute,
                          &request, &start_subshell, &get_parent) ||
        !read_options(arguments, &options))
        return NULL;
    if (b->execute)
        return PyErr_Format(PyExc_RuntimeError, "this process has had its kernel");
    b->execute = Py_NewRef(execute);
    b->request = Py_NewRef(request);
    b->start_subshell = Py_NewRef(start_subshell);
    b->get_parent = Py_NewRef(get_parent);
    error err;
    b->kernel = kernel_new(&options, &python, b, &err);
    return b->kernel ? Py_NewRef(Py_None) : raise_error(PyExc_OSError, &err);
}

static PyObject *stop(PyObject *module, PyObject *unused)
{
    (void)unused;
    kernel *k = TAKE(binding_of(module)->kernel);
    /* The subshells need the GIL in order to end. */
    PyThreadState *thread = PyEval_SaveThread();
    kernel_free(k);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *step(PyObject *module, PyObject *args)
{
    int wake_fd;
    int timeout_ms;
    if (!PyArg_ParseTuple(args, "ii", &wake_fd, &timeout_ms))
        return NULL;
    kernel *k = binding_live_kernel(module);
    PyThreadState *thread = PyEval_SaveThread();
    kernel_event event = k ? kernel_step(k, wake_fd, timeout_ms) : KERNEL_SHUTDOWN;
    PyEval_RestoreThread(thread);
    return PyLong_FromLong(event);
}

static PyObject *enter_subshell(PyObject *module, PyObject *handle)
{
    (void)module;
    subshell *child = PyCapsule_GetPointer(handle, SUBSHELL_CAPSULE);
    if (!child)
        return NULL;
    kernel_enter_subshell(child);
    return Py_NewRef(Py_None);
}

static PyObject *leave_subshell(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    if (!kernel_in_forked_child())
        kernel_leave_subshell();
    return Py_NewRef(Py_None);
}

static PyObject *comm_fds(PyObject *module, PyObject *unused)
{
    (void)unused;
    const kernel *k = binding_live_kernel(module);
    int fds[KERNEL_COMM_FD_COUNT] = {-1, -1};
    if (k)
        kernel_get_comm_fds(k, fds);
    return Py_BuildValue("ii", fds[0], fds[1]);
}

static PyObject *serve_comms(PyObject *module, PyObject *unused)
{
    (void)unused;
    kernel *k = binding_live_kernel(module);
    PyThreadState *thread = PyEval_SaveThread();
    if (k)
        kernel_serve_comms(k);
    PyEval_RestoreThread(thread);
    return Py_NewRef(Py_None);
}

static PyObject *interrupt_thread(PyObject *module, PyObject *args)
{
    (void)module;
    unsigned long thread;
    if (!PyArg_ParseTuple(args, "k", &thread))
        return NULL;
    PyThreadState_SetAsyncExc(thread, PyExc_KeyboardInterrupt);
    return Py_NewRef(Py_None);
}

static PyObject *reply(PyObject *module, PyObject *args)
{
    PyObject *handle;
    span content;
    if (!PyArg_ParseTuple(args, "OO&", &handle, span_from_bytes, &content))
        return NULL;
    const message *request = PyCapsule_GetPointer(handle, REQUEST_CAPSULE);
    if (!request)
        return NULL;
    kernel *k = binding_live_kernel(module);
    if (k)
        kernel_reply(k, request, content);
    return Py_NewRef(Py_None);
}

static PyObject *read_input(PyObject *module, PyObject *args)
{
    span prompt;
    int password;
    int cancel_fd;
    if (!PyArg_ParseTuple(args, "O&pi", span_from_bytes, &prompt, &password, &cancel_fd))
        return NULL;
    kernel *k = binding_of(module)->kernel;
    if (!k)
        return PyErr_Format(PyExc_EOFError, "the kernel has stopped");
    AUTO_BUFFER buffer line = {0};
    error err;
    PyThreadState *thread = PyEval_SaveThread();
    bool answered = kernel_input(k, prompt, password, cancel_fd, &line, &err);
    PyEval_RestoreThread(thread);
    if (answered)
        return bytes_from_span(buffer_span(&line));
    if (PyErr_CheckSignals() < 0)
        return NULL;
    return raise_error(err.code == ERR_INVALID ? PyExc_EOFError : PyExc_InterruptedError, &err);
}

static PyObject *interrupted(PyObject *module, PyObject *unused)
{
    (void)unused;
    const kernel *k = binding_live_kernel(module);
    return PyBool_FromLong(k && kernel_interrupted(k));
}

static PyObject *set_execution_count(PyObject *module, PyObject *args)
{
    long long count;
    if (!PyArg_ParseTuple(args, "L", &count))
        return NULL;
    kernel *k = binding_live_kernel(module);
    if (k)
        kernel_set_execution_count(k, count);
    return Py_NewRef(Py_None);
}

PyMethodDef request_methods[] = {
    {"start", start, METH_VARARGS, NULL},
    {"stop", stop, METH_NOARGS, NULL},
    {"step", step, METH_VARARGS, NULL},
    {"enter_subshell", enter_subshell, METH_O, NULL},
    {"leave_subshell", leave_subshell, METH_NOARGS, NULL},
    {"comm_fds", comm_fds, METH_NOARGS, NULL},
    {"serve_comms", serve_comms, METH_NOARGS, NULL},
    {"interrupt_thread", interrupt_thread, METH_VARARGS, NULL},
    {"reply", reply, METH_VARARGS, NULL},
    {"read_input", read_input, METH_VARARGS, NULL},
    {"interrupted", interrupted, METH_NOARGS, NULL},
    {"set_execution_count", set_execution_count, METH_VARARGS, NULL},
    {0},
};
