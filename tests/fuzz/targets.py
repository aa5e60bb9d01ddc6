"""Our parsers as functions of bytes, each with inputs to start from.

A target may return, or raise one of our own errors. Anything else is a bug.
"""

import gzip
import io
import json
import struct
import tempfile
import zlib
from contextlib import closing, suppress
from fractions import Fraction
from pathlib import Path

import numpy as np
import PIL.Image

from local_pipe_emulator import EmulatorError
from local_pipe_emulator.pipes.channels import AugmentedManifest, listed_items
from pipemode.errors import PipeModeError
from pipemode.fields.array import Array
from pipemode.fields.base import Origin
from pipemode.fields.classes import Class
from pipemode.fields.image.field import Image
from pipemode.fields.text import Json, Text
from pipemode.fields.video.structure import declared_length, first_hole
from pipemode.framing import example, recordio, tfrecord
from pipemode.framing.records import AUTO, Limits, RecordReader
from pipemode.job.file.load import load_job
from pipemode.listings.footage.frames import Frame
from pipemode.listings.pack import read_index
from pipemode.listings.text import TextFile
from pipemode.listings.window_shape import WindowShape
from pipemode.models.embedding.file import Options, read_vectors
from pipemode.prepare.build.labels.labelling import Labels
from pipemode.prepare.build.labels.options import LabelOptions
from pipemode.prepare.check import check_manifest, report
from pipemode.prepare.inspect import inspect_file
from pipemode.prepare.manifest.fix import fix_manifest
from pipemode.prepare.manifest.writing import strict_line
from pipemode.storage.locations import locate
from pipemode.stream.records.arrivals import arrivals
from pipemode.stream.records.assembler import Assembler

OUR_ERRORS = (PipeModeError, EmulatorError)
TARGETS = {}

_scratch = tempfile.TemporaryDirectory(prefix="pipemode-fuzz-")


def target(*seeds):
    def register(function):
        def run(data):
            with suppress(*OUR_ERRORS):
                function(data)

        TARGETS[function.__name__] = run, [s.encode() if isinstance(s, str) else s for s in seeds]

    return register


def saved(data, name="input"):
    path = Path(_scratch.name, name)
    path.write_bytes(data)
    return str(path)


def picture(mode, kind, **options):
    noise, file = np.random.default_rng(0).integers(0, 256, (4, 5, 3), "uint8"), io.BytesIO()
    PIL.Image.fromarray(noise).convert(mode).save(file, kind, **options)
    return file.getvalue()


def npy():
    file = io.BytesIO()
    np.save(file, np.arange(3.0))
    return file.getvalue()


EXAMPLE = example.build({"label": [0, 2, 1], "clip": "a", "speed": [0.5], "words": ["a", "b"]})
STREAMS = (
    recordio.encode(b"[0, 2, 1]") + recordio.encode(b"a"),
    recordio.encode(tfrecord.encode(EXAMPLE)),
    recordio.encode(EXAMPLE),
    tfrecord.encode(EXAMPLE) * 2,
    gzip.compress(tfrecord.encode(EXAMPLE)),
)
ROWS = [
    {"image-ref": "s3://b/é.png", "label": [0, 2.5, 1], "clip": "a", "x-metadata": {"a": None}},
    {"image-ref": "https://b.s3.amazonaws.com/a%20b?X-Amz-Date=1", "label": "[1]", "clip": 2},
]
LINES = "".join(json.dumps(row) + "\n" for row in ROWS)


IM2REC = recordio.encode(struct.pack("<IfQQ3f", 3, 0, 7, 0, 0, 2, 1) + picture("L", "PNG"), 16)
CLIP = tfrecord.encode(example.build({"0/label": [0, 2, 1], "1/label": [1, 1, 1], "clip": "a"}))
TABLE = 'clip,a,b,c\n"x, ""y""",0,2,1\n'


@target(*STREAMS, LINES, IM2REC, CLIP, TABLE)
def records(data):
    fields = {"label": Array((3,), "int64"), "clip": Text()}
    chunks = (data[at : at + 13] for at in range(0, len(data), 13))
    for samples in Assembler(fields, Limits()).samples(arrivals(RecordReader(chunks, AUTO))):
        for sample in samples:
            for name, raw in sample.values.items():
                fields[name].decode(raw, Origin())


@target("3", '"[0, 2, 1]"', "[[1.5, 1e30], [true, 18446744073709551615]]", '{"a": []}', npy())
def values(data):
    arrays = [Array((None,), dtype) for dtype in ("uint8", "int64", "float16", "bool")]
    arrays += [Array((2, 2), "float32"), Array((3,), "int8", multi_hot=True)]
    arrays += [Array((1, 3), "float32", missing=True, axes=(1, 0))]
    for field in (*arrays, Class(["a", 3], missing=True), Json()):
        with suppress(*OUR_ERRORS):
            field.decode(data, Origin())


def decode_image(data):
    for field in (
        Image((3, 3, 3), "float32", resize=True, max_pixels=10**5),
        Image((None, None), indices=True, max_pixels=10**5),
        Image((None, None, 1), max_pixels=10**5),
    ):
        field.decode(data, Origin())


@target(
    *(picture(mode, kind) for mode in ("1", "P", "RGB") for kind in ("PNG", "BMP", "TIFF")),
    *(picture(mode, "JPEG", progressive=mode == "RGB") for mode in ("L", "RGB", "CMYK")),
    picture("RGBA", "WEBP"),
    *(picture(mode, kind) for mode in ("1", "L", "RGB") for kind in ("GIF", "PPM")),
    b"P2 2 1 # deep\n1023\n0 1000",
)
def images(data):
    decode_image(data)


@target(
    *(
        picture("RGB", kind, save_all=True, append_images=[PIL.Image.new("RGB", (5, 4))])
        for kind in ("TIFF", "GIF", "PNG", "WEBP")
    ),
    picture("L", "PPM") * 2,
)
def stacks(data):
    field = Image((2, 2, 3), "float32", crop=(1, 1, 2, 2), sequence=True, max_pixels=10**5)
    field.decode(data, Origin())


@target(b"\2\2\x08\0\0" + bytes(6), b"\1\1\2\3\1" + bytes(2), b"\1\1\x10\6\0\4" + bytes(8))
def png(data):
    """Checksums would stop nearly every change, so they are put right."""
    width, height, depth, colour, interlaced = data[:5].ljust(5)
    chunks = {
        b"IHDR": struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced),
        b"PLTE": data[:9],
        b"IDAT": zlib.compress(data[5:]),
        b"IEND": b"",
    }
    parts = (
        struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        for kind, body in chunks.items()
    )
    decode_image(b"\x89PNG\r\n\x1a\n" + b"".join(parts))


@target(
    LINES,
    LINES.replace("\n", ",\r\n").encode("utf-16"),
    json.dumps(ROWS, indent=1),
    f"{ROWS[0]}\n",
    gzip.compress(LINES.encode()),
)
def manifests(data):
    source, out = locate(saved(data)), locate(saved(b"", "fixed"))
    found = check_manifest(TextFile(source), window=WindowShape(2), objects="none")
    "".join(report.as_text(found)).encode()
    json.loads("".join(report.as_json([found])))
    if fix_manifest(TextFile(source), out, look=False).written:
        again = fix_manifest(TextFile(out), locate(saved(b"", "fixed twice")), look=False)
        assert not list(again.problems), "the fixed manifest is not strict"


@target(
    'Title\nfile,label\na/1.png,"[0, 2]"\n',
    "sep=;\nclip;frame;x;y\na;1;1.5;-2\n",
    "a/1.png\tcat\n".encode("utf-16"),
    '{"file": "1.png", "label": "3"}\n',
    "video,start_frame,stop_frame,action\na,1,1,7\na,2,2,4\n",
    "start;end;phase\n00:00.0;0.5;cut\n",
    "2\nx y\nC:\\b\\f0-1.png 1  2\n2.png 3 4\n",
    "12.5\n13\n",
    ",x,y\n1,0.5,\n2,1,2\n",
)
def tables(data):
    frames = [Frame(f"a/{at + 1}.png", "a", at, at / 10) for at in range(2)]
    options = [{}, {"classes": True}, {"step": Fraction(2), "keep_missing": True}, {"time": "x"}]
    choices = LabelOptions(**options[len(data) % 4])
    with closing(Labels([TextFile(locate(saved(data)))], choices)) as labels:
        labels.match(frames, "/frames")
        for labelled in labels.of(enumerate(frames)):
            strict_line(labelled.attributes or {})
        labels.unlabelled("some have no label")
        labels.summary()
        if choices.classes:
            labels.as_names()


@target(
    "name: a\nchannels:\n  train: {manifest: m}\nfields:\n"
    "  a-ref: &i {type: image, shape: [8, 8, 1]}\n  b-ref: *i\n"
    "  label: {type: array, shape: [3], dtype: int64}\n"
    "window: {length: 16}\ninputs: [a-ref]\ntarget: label\nmodel: encoder_head\n"
    "train: {learning_rate: 1e-3}\nsagemaker: {tags: {a: 1}}\n"
)
def jobs(data):
    load_job(saved(data))


@target(
    *STREAMS, picture("P", "PNG"), npy(), '{"a": [1, 2], "a-metadata": {"type": "multilabel"}}\n'
)
def inspected(data):
    if b"ref" not in data:  # A reference would be fetched.
        inspect_file(locate(saved(data))).fields_block()


@target('{"version": 1, "features": {"a": "bytes"}, "window": null, "shards": []}')
def indexes(data):
    saved(data, "index.json")
    read_index(locate(_scratch.name))


@target("the 0.1 0.2\nof -1 2e-3\n", b"1 2\nthe " + struct.pack("<ff", 0.5, 1) + b"\n")
def embeddings(data):
    read_vectors(saved(data), Options())


@target(
    b"\0\0\0\x10ftypisom\0\0\0\0\0\0\0\1mdat" + bytes(8), b"RIFF\4\0\0\0AVI ", b"\x1aE\xdf\xa3\x80"
)
def video_lengths(data):
    declared_length(io.BytesIO(data), len(data))
    for container in ("mov", "matroska,webm", "avi", "flv", "asf"):
        first_hole(io.BytesIO(data), len(data), container)


@target(LINES, '[{"prefix": "s3://b/"}, "a", "b"]')
def emulator_manifests(data):
    with suppress(*OUR_ERRORS):
        listed_items("file:///m", data, len)
    list(AugmentedManifest("file:///m", [data[:9], data[9:]], ["image-ref", "label"], len))
