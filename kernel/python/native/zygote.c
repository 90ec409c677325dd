/* Forking this interpreter into sandboxes. */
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

PyMethodDef zygote_methods[] = {
    {"serve_forks", serve_forks, METH_NOARGS, NULL},
    {0},
};
