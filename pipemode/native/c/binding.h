/* What the modules share: holding and checking Python's memory, to use it without the GIL. */

#define PY_SSIZE_T_CLEAN
#include <Python.h>

#include "kernels.h"

enum { INTERFACE = 2 }; /* As in __init__.py. */

typedef struct {
    Py_buffer *views;
    Py_ssize_t count;
    size_t *results; /* One for each object, for work that runs without the GIL to fill in. */
} Buffers;

static inline bool require(bool condition, const char *message)
{
    if (!condition)
        PyErr_SetString(PyExc_ValueError, message);
    return condition;
}

/* Holds each item of a list. The caller must `release` them, whether or not this succeeds. */
static inline bool hold(Buffers *held, PyObject *list, int flags)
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

static inline void release(Buffers *held)
{
    while (held->count)
        PyBuffer_Release(&held->views[--held->count]);
    PyMem_Free(held->views);
    PyMem_Free(held->results);
}

static inline PyObject *results_of(const Buffers *held)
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
static inline bool is_image(const Py_buffer *view)
{
    return require(view->ndim == 3 && view->itemsize == 1 && view->len > 0, "not an image");
}

static inline Pixels pixels_of(const Py_buffer *view)
{
    return (Pixels){view->buf, view->shape[0], view->shape[1], view->shape[2]};
}

static inline bool can_resize(Pixels source, Box box, Pixels target)
{
    /* Written so that a NaN fails. */
    bool inside = box.left >= 0 && box.left + 1 <= box.right && box.right <= source.width
        && box.top >= 0 && box.top + 1 <= box.bottom && box.bottom <= source.height;
    return require(inside, "the box must hold a pixel, and lie inside the image")
        && require(source.channels == target.channels, "the images differ in channels");
}

/* Whether a buffer is `height` rows of PNG's: a filter type, and then pixels of `step` bytes. */
static inline bool is_filtered_rows(const Py_buffer *view, Py_ssize_t height, Py_ssize_t step)
{
    if (!require(height > 0 && step > 0 && step <= 8, "no such height or pixel size"))
        return false;
    Py_ssize_t width = view->len / height - 1;
    return require(view->len % height == 0 && width > 0 && width % step == 0, "not whole rows")
        && require(width < PY_SSIZE_T_MAX / 256, "the rows are too long");
}

static inline PyObject *new_module(PyModuleDef *definition)
{
    PyObject *module = PyModule_Create(definition);
    if (module && PyModule_AddIntConstant(module, "INTERFACE", INTERFACE) < 0)
        Py_CLEAR(module);
    return module;
}
