"""Stacks, bands, crops, GIF and PPM, and what happens when a decoder of ours fails."""

import io

import imagecodecs
import numpy as np
import PIL.Image
import PIL.ImageSequence
import pytest
import tifffile

import pipemode as pm
from pipemode import native
from pipemode.fields.base import Origin
from pipemode.job.keys.schema import Job

DEEP = np.random.default_rng(0).integers(0, 2**16, (3, 10, 12, 6), np.uint16)
RGB = DEEP[..., :3].astype(np.uint8)


def pillow(kind, first, *others, **options):
    more = {"save_all": True, "append_images": list(map(PIL.Image.fromarray, others))}
    PIL.Image.fromarray(first).save(file := io.BytesIO(), kind, **options, **more if others else {})
    return file.getvalue()


def tiff(values, **options):
    tifffile.imwrite(file := io.BytesIO(), values, **{"photometric": "minisblack", **options})
    return file.getvalue()


def decode(data, *arguments, **options):
    return pm.Image(*arguments, **options).decode(data, Origin())


def same(found, expected):
    np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize("kind", ["GIF", "PPM"])
@pytest.mark.parametrize("pixels", [RGB[0], RGB[0, ..., 0], RGB[0, ..., 0] > 127])
def test_gif_and_ppm_are_what_pillow_shows(kind, pixels):
    data = pillow(kind, pixels)
    same(decode(data, (10, 12, 3)), np.array(PIL.Image.open(io.BytesIO(data)).convert("RGB")))
    with pytest.raises(pm.SampleError, match="cut or damaged"):
        decode(data[:-3], (10, 12, 3))


@pytest.mark.parametrize(("kinds", "channels"), [(b"52", 1), (b"63", 3)])
@pytest.mark.parametrize("white", [4095, 65535])
def test_deep_pgm_and_ppm_keep_their_values(kinds, channels, white):
    pixels = DEEP[0, ..., :channels] & white
    bodies = pixels.astype(">u2").tobytes(), " ".join(map(str, pixels.flat)).encode()
    for kind, body in zip(kinds, bodies, strict=True):
        data = b"P%c\n# a camera\n12 10\n%d\n%s" % (kind, white, body)
        same(decode(data, pixels.shape, "uint16"), pixels)
        with pytest.raises(pm.SampleError, match="16-bit"):
            decode(data, pixels.shape)


@pytest.mark.parametrize(
    "options", [{}, {"imagej": True}, {"ome": True}, {"bigtiff": True}, {"compression": "zlib"}]
)
def test_each_stack_is_a_sequence_of_its_own(tmp_path, options):
    for name in "ab":
        (tmp_path / f"{name}.tif").write_bytes(tiff(DEEP[..., 0], **options))
    frames = pm.Files(tmp_path, {"x": pm.Image((10, 12), "uint16", sequence=True)})
    same(np.stack([w["x"] for w in frames.window(3)]), np.stack([DEEP[..., 0]] * 2))
    with pytest.raises(pm.SampleError, match="sequence=True"):
        list(pm.Files(tmp_path, {"x": pm.Image((10, 12), "uint16")}))


@pytest.mark.parametrize("kind", ["GIF", "PNG", "WEBP", "TIFF"])
@pytest.mark.parametrize("count", [1, 3])
def test_an_animation_is_a_sequence(kind, count):
    data = pillow(kind, *RGB[:count], lossless=True)
    shown = PIL.ImageSequence.Iterator(PIL.Image.open(io.BytesIO(data)))
    expected = np.stack([np.array(frame.convert("RGB")) for frame in shown])
    assert len(expected) == count
    same(decode(data, (10, 12, 3), sequence=True), expected)


@pytest.mark.parametrize(
    "data",
    [tiff(RGB[..., 0]), *(pillow(kind, *RGB[..., 0]) for kind in ("TIFF", "GIF", "PNG", "WEBP"))],
    ids=["tifffile", "TIFF", "GIF", "PNG", "WebP"],
)
def test_a_cut_stack_is_never_a_shorter_one(data):
    whole = decode(data, (10, 12), sequence=True)
    for size in range(0, len(data), 3):
        try:
            same(decode(data[:size], (10, 12), sequence=True), whole)
        except pm.SampleError:
            continue
        assert size > len(data) * 0.9


def test_interleaved_channels_are_not_a_sequence():
    data = tiff(np.moveaxis(DEEP, 3, 1), imagej=True, metadata={"axes": "TCYX"})
    with pytest.raises(pm.SampleError, match=r"several axes \(T, C\)"):
        decode(data, (10, 12), "uint16", sequence=True)


def test_a_job_knows_that_stacks_are_sequences():
    def job(**keys):
        fields = {"x": {"type": "image", "shape": [10, 12], **keys}}
        names = {"name": "a", "inputs": "x", "target": "x", "model": "autoencoder"}
        return Job(channels={"train": {"files": "."}}, fields=fields, **names)

    assert job(sequence=True).has_stored_sequences
    assert not job().has_stored_sequences


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize(
    ("photometric", "extra"), [("rgb", 1), ("minisblack", 1), ("minisblack", 2), ("minisblack", 5)]
)
def test_extra_bands_are_kept_or_refused(photometric, extra, planar):
    bands = extra + (3 if photometric == "rgb" else 1)
    values = DEEP[0, ..., :bands]
    stored = values if planar == "contig" else np.moveaxis(values, 2, 0)
    data = tiff(stored, photometric=photometric, planarconfig=planar, extrasamples=[0] * extra)
    same(decode(data, values.shape, "uint16"), values)
    assert decode(data, (5, 5, bands), "uint16", resize=True).shape == (5, 5, bands)
    for channels in {1, 3, 7} - {bands}:
        with pytest.raises(pm.SampleError, match=rf"{bands} bands.*shape \(10, 12, {bands}\)"):
            decode(data, (10, 12, channels), "uint16")


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_alpha_is_dropped_unless_the_shape_has_room(kind):
    values = DEEP[0, ..., :4].astype(np.uint8)
    same(decode(pillow(kind, values), (10, 12, 3)), values[..., :3])
    same(decode(pillow(kind, values), (10, 12, 4)), values)
    with pytest.raises(pm.SampleError, match="3 bands"):
        decode(pillow(kind, RGB[0]), (10, 12, 4))


def test_the_crop_comes_first():
    data, crop = pillow("PNG", RGB[0]), (1, 2, 6, 8)
    same(decode(data, (6, 8, 3), crop=crop), RGB[0, 1:7, 2:10])
    part = PIL.Image.fromarray(RGB[0]).crop((2, 1, 10, 7))
    field = pm.Image((10, 12, 3), resize=True, crop=crop)
    same(field.decode(data, Origin()), np.array(part.resize((12, 10), PIL.Image.BILINEAR)))
    assert field.decode_together([data]) == [None]
    with pytest.raises(pm.SampleError, match="outside an image 10 high and 12 wide"):
        decode(data, (6, 8, 3), crop=(5, 0, 6, 8))


@pytest.mark.parametrize("crop", [(0, 0, 6), (-1, 0, 6, 8), (0, 0, 8, 6), (0, 0, 0.5, 0.5), 4])
def test_an_impossible_crop_is_refused_when_declared(crop):
    with pytest.raises(pm.ConfigError, match="crop"):
        pm.Image((6, 8, 3), crop=crop)


@pytest.mark.parametrize(
    "declare",
    [
        lambda: pm.Image((10**6, 10**6, 3), resize=True),
        lambda: pm.Array((10**400,), "uint8", multi_hot=True),
        lambda: pm.Video(16, size=(10**5, 10**5)),
    ],
)
def test_an_absurd_shape_is_refused_when_declared(declare):
    with pytest.raises(pm.ConfigError, match=r"^\w+: one uint8 value .*PIPEMODE_MAX_FIELD_BYTES"):
        declare()


def failing(error):
    def fail(*arguments, **options):
        raise error

    return fail


@pytest.fixture
def read_all(tmp_path, monkeypatch, caplog):
    """Reads good files under `max_bad`, and returns the warnings."""
    monkeypatch.setattr("pipemode.fields.image.picture._warned", {})

    def read(kind="PNG"):
        for number, pixels in enumerate(RGB):
            (tmp_path / str(number)).write_bytes(pillow(kind, pixels, lossless=True))
        files = pm.Files(tmp_path, {"x": pm.Image((10, 12, 3))}, max_bad=3)
        same(np.stack([sample["x"] for sample in files]), RGB)
        return caplog.messages

    return read


@pytest.mark.parametrize(("kind", "codec"), [("PNG", "deflate_decode"), ("WEBP", "webp_decode")])
def test_a_missing_codec_is_replaced_where_it_can_be(read_all, monkeypatch, kind, codec):
    monkeypatch.setattr(imagecodecs, codec, failing(ImportError(codec)))
    assert len(read_all(kind)) == 1


@pytest.mark.parametrize(
    ("error", "raised", "words"),
    [(ImportError(), pm.MissingExtraError, "^file .*codec"), (MemoryError(), MemoryError, None)],
)
def test_what_this_machine_lacks_is_no_bad_sample(read_all, monkeypatch, error, raised, words):
    monkeypatch.setattr(native, "core", None)
    monkeypatch.setattr(imagecodecs, "png_decode", failing(error))
    with pytest.raises(raised, match=words):
        read_all()
