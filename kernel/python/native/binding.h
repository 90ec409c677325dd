/* What the files of the cellbridge_kernel._native extension share. _native.pyi is its interface.
 *
 * Only waiting for a request or for input lets go of the GIL. The core never needs it, so holding
 * it cannot deadlock, and it keeps the two writes of a print together. */
#pragma once

#define Py_LIMITED_API 0x030B0000
#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "core/capture.h"

/* From 3.12 on, the headers define these without taking a reference, which 3.11 needs. */
#undef Py_RETURN_NONE
#undef Py_RETURN_TRUE
#undef Py_RETURN_FALSE
#undef Py_RETURN_NOTIMPLEMENTED
#undef Py_RETURN_RICHCOMPARE

/* The error handler that streams.py registers. */
#define ENCODING_ERRORS "cellbridge-replace"

/* A string keeps the UTF-8 that it is asked for, which for a long one would double its size. */
enum { SHORT_TEXT_LEN = 1024 };

typedef struct {
    PyObject *original;
    PyObject *our_write;
    PyObject *sys_names;
    PyObject *stdout_name;
    PyObject *write_name;
} print_state;

typedef struct {
    PyObject *original;
    PyObject *watched; /* a set of packages' names, each of which leaves it at its first import */
    PyObject *callback;
} import_state;

typedef struct {
    kernel *kernel; /* NULL before start and after stop */
    PyObject *execute;
    PyObject *request;
    PyObject *start_subshell;
    PyObject *get_parent; /* gives None, or a tuple that begins with a header */
    print_state printing;
    import_state importing;
    buffer unsent[STREAM_COUNT]; /* unfinished lines, when writing straight to descriptors */
} binding;

static inline binding *binding_of(PyObject *module)
{
    return PyModule_GetState(module);
}

/* The kernel, if this process is the one that can speak for it. */
static inline kernel *binding_live_kernel(PyObject *module)
{
    return kernel_in_forked_child() ? NULL : binding_of(module)->kernel;
}

static inline void object_release(PyObject **object)
{
    Py_XDECREF(*object);
}

#define AUTO_OBJECT AUTO(object_release)

/* A converter for PyArg_ParseTuple's "O&", from bytes to a span. */
int span_from_bytes(PyObject *bytes, void *out);

/* Fails on a lone surrogate. The span lasts as long as the string. */
bool span_from_text(PyObject *text, span *out);

PyObject *bytes_from_span(span bytes);

/* The header of the request that the running code works for, or empty. It lasts until more Python
 * code runs. */
span binding_parent(const binding *b);

/* Raises `type` with the error's message, and returns NULL. */
PyObject *raise_error(PyObject *type, const error *err);

extern PyMethodDef request_methods[];
extern PyMethodDef output_methods[];
extern PyMethodDef print_methods[];
extern PyMethodDef import_methods[];
extern PyMethodDef fork_methods[];
