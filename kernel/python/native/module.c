#include "python/native/binding.h"

int span_from_bytes(PyObject *bytes, void *out)
{
    char *data;
    Py_ssize_t len;
    if (PyBytes_AsStringAndSize(bytes, &data, &len) < 0)
        return 0;
    *(span *)out = (span){data, (size_t)len};
    return 1;
}

bool span_from_text(PyObject *text, span *out)
{
    Py_ssize_t len = 0;
    const char *utf8 = PyUnicode_AsUTF8AndSize(text, &len);
    *out = (span){utf8, (size_t)len};
    return utf8 != NULL;
}

PyObject *bytes_from_span(span bytes)
{
    return PyBytes_FromStringAndSize(bytes.data, (Py_ssize_t)bytes.len);
}

span binding_parent(const binding *b)
{
    AUTO_OBJECT PyObject *request = PyObject_CallNoArgs(b->get_parent);
    PyObject *first = request && request != Py_None ? PyTuple_GetItem(request, 0) : NULL;
    span header = SPAN("");
    if (request != Py_None && !(first && span_from_bytes(first, &header)))
        PyErr_Clear();
    return header;
}

PyObject *raise_error(PyObject *type, const error *err)
{
    return PyErr_Format(type, "%s", err->message);
}

PyMODINIT_FUNC PyInit__native(void)
{
    static PyModuleDef definition = {
        PyModuleDef_HEAD_INIT,
        .m_name = "cellbridge_kernel._native",
        .m_size = sizeof(binding),
    };
    AUTO_OBJECT PyObject *module = PyModule_Create(&definition);
    if (!module || PyModule_AddFunctions(module, request_methods) < 0 ||
        PyModule_AddFunctions(module, output_methods) < 0 ||
        PyModule_AddFunctions(module, print_methods) < 0 ||
        PyModule_AddFunctions(module, import_methods) < 0 ||
        PyModule_AddFunctions(module, fork_methods) < 0 ||
        PyModule_AddStringConstant(module, "VERSION", CELLBRIDGE_VERSION) < 0 ||
        PyModule_AddStringMacro(module, ENCODING_ERRORS) < 0 ||
        PyModule_AddIntConstant(module, "WOKEN", KERNEL_WOKEN) < 0 ||
        PyModule_AddIntConstant(module, "CHILDREN_INTERRUPTED", KERNEL_CHILDREN_INTERRUPTED) < 0 ||
        PyModule_AddIntMacro(module, MESSAGE_MAX_HEADER_BYTES) < 0 ||
        PyModule_AddIntConstant(module, "SHUTDOWN", KERNEL_SHUTDOWN) < 0)
        return NULL;
    return TAKE(module);
}
