/* The built-in __import__, which first tells of certain packages. Python asks no finder about a
 * module that is already loaded. This is in C so that it adds no frame to tracebacks
 * and warnings. */
#include "python/native/binding.h"

/* False if the callback raised. Arguments that are wrong are left to the original. */
static bool announce(const import_state *state, PyObject *arguments)
{
    enum { LEVEL = 4 };
    Py_ssize_t count = PyTuple_Size(arguments);
    PyObject *name = count > 0 ? PyTuple_GetItem(arguments, 0) : NULL;
    PyObject *level = count > LEVEL ? PyTuple_GetItem(arguments, LEVEL) : NULL;
    if (!name || !PyUnicode_CheckExact(name) ||
        (level && (!PyLong_CheckExact(level) || PyObject_IsTrue(level))))
        return true;
    Py_ssize_t dot = PyUnicode_FindChar(name, '.', 0, PY_SSIZE_T_MAX, 1);
    AUTO_OBJECT PyObject *package = PyUnicode_Substring(name, 0, dot < 0 ? PY_SSIZE_T_MAX : dot);
    if (!package || PySet_Discard(state->watched, package) != 1)
        return !PyErr_Occurred();
    AUTO_OBJECT PyObject *result = PyObject_CallFunctionObjArgs(state->callback, package, NULL);
    return result != NULL;
}

static PyObject *import(PyObject *module, PyObject *arguments, PyObject *options)
{
    const import_state *state = &binding_of(module)->importing;
    return announce(state, arguments) ? PyObject_Call(state->original, arguments, options) : NULL;
}

static PyObject *wrap_import(PyObject *module, PyObject *arguments)
{
    static PyMethodDef definition = {
        "__import__", (PyCFunction)(void (*)(void))import, METH_VARARGS | METH_KEYWORDS,
        "__import__($module, /, name, globals=None, locals=None, fromlist=(), level=0)\n--\n\n"
        "What the import statement calls. Programs should prefer importlib.import_module."};
    import_state given;
    AUTO_OBJECT PyObject *home = PyUnicode_FromString("builtins");
    if (!home || !PyArg_ParseTuple(arguments, "OO!O", &given.original, &PySet_Type, &given.watched,
                                   &given.callback))
        return NULL;
    binding_of(module)->importing = (import_state){
        Py_NewRef(given.original), Py_NewRef(given.watched), Py_NewRef(given.callback)};
    return PyCFunction_NewEx(&definition, module, home);
}

PyMethodDef import_methods[] = {
    {"wrap_import", wrap_import, METH_VARARGS, NULL},
    {0},
};
