/* Text and messages from Python. With no live kernel, as in a forked child, text goes to
 * descriptors 1 and 2 and messages go nowhere. */
#include "python/native/binding.h"

#include "base/alloc.h"
#include "base/file.h"

#include <limits.h>

static void send_unsent(binding *b, stream_kind stream)
{
    file_write_all(stream_fd(stream), buffer_span(&b->unsent[stream]), NULL);
    buffer_clear(&b->unsent[stream]);
}

/* Whole lines, so that those of processes that share the pipe do not mix. */
static void write_directly(binding *b, stream_kind stream, span text)
{
    buffer_add(&b->unsent[stream], text);
    if (b->unsent[stream].len >= PIPE_BUF || (text.len > 0 && text.data[text.len - 1] == '\n'))
        send_unsent(b, stream);
}

static void write_stream(PyObject *module, stream_kind stream, span text)
{
    kernel *k = binding_live_kernel(module);
    if (k)
        kernel_write_for(k, binding_parent(binding_of(module)), stream, text);
    else
        write_directly(binding_of(module), stream, text);
}

static PyObject *write_bytes(PyObject *module, stream_kind stream, PyObject *data)
{
    Py_buffer view;
    if (PyObject_GetBuffer(data, &view, PyBUF_SIMPLE) < 0)
        return NULL;
    Py_ssize_t len = view.len;
    write_stream(module, stream, (span){view.buf, (size_t)len});
    PyBuffer_Release(&view);
    return PyLong_FromSsize_t(len);
}

/* Such a string is its own UTF-8. */
static bool is_ascii(PyObject *text)
{
    AUTO_OBJECT PyObject *answer = PyObject_CallMethod(text, "isascii", NULL);
    return answer == Py_True;
}

static PyObject *write_text(PyObject *module, stream_kind stream, PyObject *text)
{
    Py_ssize_t characters = PyUnicode_GetLength(text);
    if (characters < 0)
        return PyErr_Format(PyExc_TypeError, "write() argument must be str, not %R", Py_TYPE(text));
    span utf8;
    if ((characters <= SHORT_TEXT_LEN || is_ascii(text)) && span_from_text(text, &utf8)) {
        write_stream(module, stream, utf8);
        return PyLong_FromSsize_t(characters);
    }
    PyErr_Clear();
    AUTO_OBJECT PyObject *encoded = PyUnicode_AsEncodedString(text, "utf-8", ENCODING_ERRORS);
    AUTO_OBJECT PyObject *written = encoded ? write_bytes(module, stream, encoded) : NULL;
    return written ? PyLong_FromSsize_t(characters) : NULL;
}

static PyObject *write_stdout(PyObject *module, PyObject *data)
{
    return write_bytes(module, STREAM_STDOUT, data);
}

static PyObject *write_stderr(PyObject *module, PyObject *data)
{
    return write_bytes(module, STREAM_STDERR, data);
}

static PyObject *write_stdout_text(PyObject *module, PyObject *text)
{
    return write_text(module, STREAM_STDOUT, text);
}

static PyObject *write_stderr_text(PyObject *module, PyObject *text)
{
    return write_text(module, STREAM_STDERR, text);
}

static PyObject *flush(PyObject *module, PyObject *unused)
{
    (void)unused;
    kernel *k = binding_live_kernel(module);
    if (k)
        kernel_flush(k);
    for (int stream = 0; !k && stream < STREAM_COUNT; stream++)
        send_unsent(binding_of(module), stream);
    return Py_NewRef(Py_None);
}

static PyObject *publish(PyObject *module, PyObject *args)
{
    const char *type;
    message_parts parts = {0};
    PyObject *list = NULL;
    if (!PyArg_ParseTuple(args, "sO&|O&O!", &type, span_from_bytes, &parts.content, span_from_bytes,
                          &parts.metadata, &PyList_Type, &list))
        return NULL;
    parts.buffer_count = list ? (size_t)PyList_Size(list) : 0;
    AUTO_FREE span *buffers = xalloc((parts.buffer_count + 1) * sizeof *buffers);
    for (size_t i = 0; i < parts.buffer_count; i++) {
        if (!span_from_bytes(PyList_GetItem(list, (Py_ssize_t)i), &buffers[i]))
            return NULL;
    }
    parts.buffers = buffers;
    kernel *k = binding_live_kernel(module);
    if (k) {
        parts.parent = binding_parent(binding_of(module));
        kernel_publish(k, type, &parts);
    }
    return PyBool_FromLong(k != NULL);
}

static PyObject *fail(PyObject *module, PyObject *args)
{
    span name;
    span value;
    span traceback;
    if (!PyArg_ParseTuple(args, "O&O&O&", span_from_bytes, &name, span_from_bytes, &value,
                          span_from_bytes, &traceback))
        return NULL;
    kernel *k = binding_live_kernel(module);
    if (k)
        kernel_fail(k, name, value, traceback);
    return PyBool_FromLong(k != NULL);
}

static PyObject *parent_header(PyObject *module, PyObject *unused)
{
    (void)unused;
    AUTO_BUFFER buffer header = {0};
    kernel *k = binding_live_kernel(module);
    if (k)
        kernel_get_parent(k, &header);
    return bytes_from_span(buffer_span(&header));
}

static PyObject *in_forked_child(PyObject *module, PyObject *unused)
{
    (void)module;
    (void)unused;
    return PyBool_FromLong(kernel_in_forked_child());
}

PyMethodDef output_methods[] = {
    {"write_stdout", write_stdout, METH_O, NULL},
    {"write_stderr", write_stderr, METH_O, NULL},
    {"write_stdout_text", write_stdout_text, METH_O, NULL},
    {"write_stderr_text", write_stderr_text, METH_O, NULL},
    {"flush", flush, METH_NOARGS, NULL},
    {"publish", publish, METH_VARARGS, NULL},
    {"fail", fail, METH_VARARGS, NULL},
    {"parent_header", parent_header, METH_NOARGS, NULL},
    {"in_forked_child", in_forked_child, METH_NOARGS, NULL},
    {0},
};
