/* The built-in print, with a short cut. The original writes each value, space and line end by
 * itself, and every write costs a system call to stay in order with descriptors 1 and 2. */
#include "python/native/binding.h"

/* Only types whose str() runs none of the user's code, which might itself print. */
static bool add_value(buffer *line, PyObject *value)
{
    if (!PyUnicode_CheckExact(value) && !PyLong_CheckExact(value) && !PyFloat_CheckExact(value))
        return false;
    AUTO_OBJECT PyObject *text = PyObject_Str(value);
    span utf8;
    if (!text || PyUnicode_GetLength(text) > SHORT_TEXT_LEN || !span_from_text(text, &utf8)) {
        /* str() also runs signal handlers, whose KeyboardInterrupt must not be lost. */
        if (PyErr_Occurred() && PyErr_ExceptionMatches(PyExc_ValueError))
            PyErr_Clear();
        return false;
    }
    buffer_add(line, utf8);
    return true;
}

static bool make_line(buffer *line, PyObject *values)
{
    for (Py_ssize_t i = 0; i < PyTuple_Size(values); i++) {
        if (i > 0)
            buffer_add_text(line, " ");
        if (!add_value(line, PyTuple_GetItem(values, i)))
            return false;
    }
    buffer_add_text(line, "\n");
    return true;
}

static bool stdout_is_ours(const binding *b)
{
    PyObject *file = PyDict_GetItem(b->printing.sys_names, b->printing.stdout_name);
    AUTO_OBJECT PyObject *write = file ? PyObject_GetAttr(file, b->printing.write_name) : NULL;
    if (!write)
        PyErr_Clear();
    return write == b->printing.our_write;
}

static PyObject *print(PyObject *module, PyObject *values, PyObject *options)
{
    const binding *b = binding_of(module);
    kernel *k = binding_live_kernel(module);
    AUTO_BUFFER buffer line = {0};
    if (!k || options || !stdout_is_ours(b) || !make_line(&line, values))
        return PyErr_Occurred() ? NULL : PyObject_Call(b->printing.original, values, options);
    kernel_print(k, binding_parent(b), buffer_span(&line));
    return Py_NewRef(Py_None);
}

static PyObject *wrap_print(PyObject *module, PyObject *original)
{
    static PyMethodDef definition = {
        "print", (PyCFunction)(void (*)(void))print, METH_VARARGS | METH_KEYWORDS,
        "print($module, /, *args, sep=' ', end='\\n', file=None, flush=False)\n--\n\n"
        "Write the values to `file` or sys.stdout, with `sep` between them and `end` after."};
    AUTO_OBJECT PyObject *sys = PyImport_ImportModule("sys");
    AUTO_OBJECT PyObject *home = PyUnicode_FromString("builtins");
    if (!sys || !home)
        return NULL;
    binding_of(module)->printing = (print_state){
        .original = Py_NewRef(original),
        .our_write = PyObject_GetAttrString(module, "write_stdout_text"),
        .sys_names = PyModule_GetDict(sys),
        .stdout_name = PyUnicode_InternFromString("stdout"),
        .write_name = PyUnicode_InternFromString("write"),
    };
    return PyErr_Occurred() ? NULL : PyCFunction_NewEx(&definition, module, home);
}

PyMethodDef print_methods[] = {
    {"wrap_print", wrap_print, METH_O, NULL},
    {0},
};
