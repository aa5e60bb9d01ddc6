/* The module `_core`, which needs no library. `Core` in __init__.py describes it. */

#include "buffers.h"
#include "kernels.h"

static PyObject *join_png_data(PyObject *module, PyObject *arguments)
{
    PyObject *list, *result = NULL;
    Py_buffer joined;
    Buffers files = {0};
    if (!PyArg_ParseTuple(arguments, "Ow*", &list, &joined))
        return NULL;
    bool fits = hold(&files, list, PyBUF_SIMPLE);
    for (Py_ssize_t at = 0, room = joined.len; fits && at < files.count; at++)
        fits = require((room -= files.views[at].len) >= 0, "too little room for the files");
    if (fits) {
        Py_BEGIN_ALLOW_THREADS
        uint8_t *next = joined.buf;
        for (Py_ssize_t at = 0; at < files.count; next += files.results[at++])
            files.results[at] = join_pixel_chunks(files.views[at].buf, files.views[at].len, next);
        Py_END_ALLOW_THREADS
        result = results_of(&files);
    }
    release(&files);
    PyBuffer_Release(&joined);
    return result;
}

static PyObject *unfilter_each(PyObject *module, PyObject *arguments)
{
    PyObject *list, *result = NULL;
    Py_ssize_t height, step;
    Buffers images = {0};
    if (!PyArg_ParseTuple(arguments, "Onn", &list, &height, &step))
        return NULL;
    bool fits = require(height > 0 && step > 0 && step <= 8, "no such height or pixel size")
        && hold(&images, list, PyBUF_WRITABLE);
    for (Py_ssize_t at = 0; fits && at < images.count; at++) {
        Py_ssize_t size = images.views[at].len, width = size / height - 1;
        fits = require(size % height == 0 && width > 0 && width % step == 0, "not whole rows")
            && require(width < PY_SSIZE_T_MAX / 256, "the rows are too long");
    }
    if (fits) {
        Outcome outcome = DONE;
        Py_BEGIN_ALLOW_THREADS
        for (Py_ssize_t at = 0; outcome != NO_MEMORY && at < images.count; at++) {
            Py_buffer *rows = &images.views[at];
            outcome = unfilter(rows->buf, height, rows->len / height - 1, step);
            images.results[at] = outcome == DONE;
        }
        Py_END_ALLOW_THREADS
        result = outcome == NO_MEMORY ? PyErr_NoMemory() : results_of(&images);
    }
    release(&images);
    return result;
}

static Pixels pixels_of(const Py_buffer *view)
{
    return (Pixels){view->buf, view->shape[0], view->shape[1], view->shape[2]};
}

static bool can_resize(Pixels source, Box box, Pixels target)
{
    /* Written so that a NaN fails. */
    bool inside = box.left >= 0 && box.left + 1 <= box.right && box.right <= source.width
        && box.top >= 0 && box.top + 1 <= box.bottom && box.bottom <= source.height;
    return require(inside, "the box must hold a pixel, and lie inside the image")
        && require(source.channels == target.channels, "the images differ in channels");
}

static PyObject *resize_into(PyObject *module, PyObject *arguments)
{
    PyObject *from, *into, *result = NULL;
    Py_buffer source = {0}, target = {0};
    Box box;
    if (PyArg_ParseTuple(
            arguments, "O(dddd)O", &from, &box.left, &box.top, &box.right, &box.bottom, &into)
        && PyObject_GetBuffer(from, &source, PyBUF_ND) == 0
        && PyObject_GetBuffer(into, &target, PyBUF_ND | PyBUF_WRITABLE) == 0
        && is_image(&source) && is_image(&target)
        && can_resize(pixels_of(&source), box, pixels_of(&target))) {
        Outcome outcome;
        Py_BEGIN_ALLOW_THREADS
        outcome = resize(pixels_of(&source), box, pixels_of(&target));
        Py_END_ALLOW_THREADS
        result = outcome == DONE ? Py_NewRef(Py_None) : PyErr_NoMemory();
    }
    PyBuffer_Release(&source);
    PyBuffer_Release(&target);
    return result;
}

static PyObject *jpeg_outline(PyObject *module, PyObject *file)
{
    /* Nothing but bytes, which cannot change between the two passes. */
    if (!PyBytes_Check(file))
        return PyBytes_FromString("");
    const uint8_t *data = (uint8_t *)PyBytes_AsString(file);
    size_t size = outline_jpeg(data, PyBytes_Size(file), NULL);
    PyObject *outline = PyBytes_FromStringAndSize(NULL, size);
    if (outline && size)
        outline_jpeg(data, PyBytes_Size(file), (uint8_t *)PyBytes_AsString(outline));
    return outline;
}

static PyMethodDef functions[] = {
    {"join_png_data", join_png_data, METH_VARARGS, NULL},
    {"unfilter", unfilter_each, METH_VARARGS, NULL},
    {"resize", resize_into, METH_VARARGS, NULL},
    {"jpeg_outline", jpeg_outline, METH_O, NULL},
    {0},
};
static PyModuleDef definition = {PyModuleDef_HEAD_INIT, .m_name = "_core", .m_methods = functions};

PyMODINIT_FUNC PyInit__core(void)
{
    prepare_crc();
    return PyModuleDef_Init(&definition);
}
