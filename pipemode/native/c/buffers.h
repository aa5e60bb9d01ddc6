/* Holding the memory of several Python objects, so that it can be used without the GIL. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>
#include <stdbool.h>

typedef struct {
    Py_buffer *views;
    Py_ssize_t count;
    size_t *results; /* One for each object, for work that runs without the GIL to fill in. */
} Buffers;

static bool require(bool condition, const char *message)
{
    if (!condition)
        PyErr_SetString(PyExc_ValueError, message);
    return condition;
}

/* Holds each item of a list. The caller must `release` them, whether or not this succeeds. */
static bool hold(Buffers *held, PyObject *list, int flags)
{
    if (!require(PyList_Check(list), "not a list"))
        return false;
    Py_ssize_t count = PyList_Size(list);
    held->views = PyMem_Calloc(count + 1, sizeof(Py_buffer));
    held->results = PyMem_Calloc(count + 1, sizeof(size_t));
    if (!held->views || !held->results)
        return PyErr_NoMemory();
    for (; held->count < count; held->count++) {
        PyObject *item = PyList_GetItem(list, held->count);
        if (!item || PyObject_GetBuffer(item, &held->views[held->count], flags) < 0)
            return false;
    }
    return true;
}

static void release(Buffers *held)
{
    while (held->count)
        PyBuffer_Release(&held->views[--held->count]);
    PyMem_Free(held->views);
    PyMem_Free(held->results);
}

static PyObject *results_of(const Buffers *held)
{
    PyObject *list = PyList_New(held->count);
    for (Py_ssize_t at = 0; list && at < held->count; at++) {
        PyObject *number = PyLong_FromSize_t(held->results[at]);
        if (!number || PyList_SetItem(list, at, number) < 0)
            Py_CLEAR(list);
    }
    return list;
}

/* Whether a buffer that was held with PyBUF_ND is bytes of shape (height, width, channels). */
static bool is_image(const Py_buffer *view)
{
    return require(view->ndim == 3 && view->itemsize == 1 && view->len > 0, "not an image");
}
