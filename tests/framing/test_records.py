import gzip
import struct
import tracemalloc
from itertools import accumulate

import pytest
from hypothesis import given
from hypothesis import strategies as st

from pipemode.errors import ConfigError, StreamError
from pipemode.framing import recordio, tfrecord
from pipemode.framing.crc import crc32c, masked
from pipemode.framing.records import Limits, RecordReader
from pipemode.storage.large import Spool

ENCODERS = {
    "RecordIO": recordio.encode,
    "RecordIO in parts": lambda payload: recordio.encode(payload, part_bytes=3),
    "TFRecord": tfrecord.encode,
}
PAYLOADS = [b"", b"a", b"four", recordio.MAGIC * 2, bytes(range(23)), b"", b"\0\0", b"end"]
formats = pytest.mark.parametrize("name", ENCODERS)


def reused(data, size):
    """Chunks in one buffer, which is spoilt after each, as a pipe's is."""
    buffer = memoryview(bytearray(size))
    for at in range(0, len(data), size):
        piece = data[at : at + size]
        buffer[: len(piece)] = piece
        yield buffer[: len(piece)]
        buffer[:] = b"\xee" * size


def read(data, record_format="auto", size=4096, **limits):
    """The records that came out, and the error's message or None."""
    found = []
    try:
        for group in RecordReader(reused(data, size), record_format, Limits(**limits)):
            found += group
    except StreamError as error:
        return found, str(error)
    return found, None


def encoded(name, payloads=PAYLOADS):
    return b"".join(map(ENCODERS[name], payloads))


def part(flag, payload):
    header = struct.pack("<II", 0xCED7230A, flag << 29 | len(payload))
    return header + payload + bytes(-len(payload) % 4)


def test_the_checksum_is_crc32c():
    assert crc32c(b"123456789") == 0xE3069283
    assert crc32c(b"6789", crc32c(b"12345")) == 0xE3069283


def test_recordio_is_written_as_the_format_says():
    assert recordio.encode(b"hello") == b"\x0a\x23\xd7\xce\x05\0\0\0hello\0\0\0"
    assert recordio.encode(b"hello", 2) == part(1, b"he") + part(2, b"ll") + part(3, b"o")


@formats
@pytest.mark.parametrize("size", [1, 2, 3, 7, 13, 4096])
@pytest.mark.parametrize("pack", [bytes, gzip.compress])
def test_any_chunk_size_gives_the_same_records(name, size, pack):
    assert read(pack(encoded(name)), size=size) == (PAYLOADS, None)


@formats
@given(st.lists(st.binary(max_size=40), max_size=12), st.integers(1, 70))
def test_any_records_survive(name, payloads, size):
    assert read(encoded(name, payloads), name.split()[0], size) == (payloads, None)


@formats
@pytest.mark.parametrize("size", [1, 4096])
def test_a_cut_at_any_offset_keeps_whole_records_and_invents_none(name, size):
    data = encoded(name)
    ends = list(accumulate(len(ENCODERS[name](payload)) for payload in PAYLOADS))
    for offset in range(1, len(data)):
        whole = sum(end <= offset for end in ends)
        found, error = read(data[:offset], name.split()[0], size)
        assert found == PAYLOADS[:whole]
        if offset in ends:
            assert error is None
        else:
            assert error.startswith(f"record {whole}: the stream is cut")


@pytest.mark.parametrize("record_format", ["TFRecord", "TextLine"])
def test_gzip_cut_at_any_offset_is_an_error(record_format):
    lines = [b"first line", b"second line"]
    plain = b"\n".join(lines) if record_format == "TextLine" else encoded("TFRecord", lines)
    data = gzip.compress(plain)
    for offset in range(2, len(data)):
        found, error = read(data[:offset], record_format)
        assert found == lines[: len(found)]
        assert "cut" in error


def test_no_flipped_bit_in_a_tfrecord_stream_goes_unnoticed():
    data = encoded("TFRecord")
    for bit in range(8 * len(data)):
        damaged = bytearray(data)
        damaged[bit // 8] ^= 1 << bit % 8
        found, error = read(bytes(damaged), "TFRecord")
        assert error or found.count(None) == 1
        assert all(got in (None, sent) for got, sent in zip(found, PAYLOADS, strict=False))


@pytest.mark.parametrize("flags", [[2], [3], [1, 0], [1, 1], [1, 2, 0], [4], [7]])
def test_parts_out_of_order_are_refused(flags):
    found, error = read(part(0, b"good") + b"".join(part(flag, b"x") for flag in flags))
    assert found == [b"good"]
    assert error.startswith("record 1: the stream is corrupt: RecordIO part flag")


def test_a_stream_that_changes_format_is_corrupt():
    found, error = read(encoded("RecordIO") + encoded("TFRecord"))
    assert found == PAYLOADS
    assert error.startswith(f"record {len(PAYLOADS)}: the stream is corrupt")


def tfrecord_header(length):
    size = length.to_bytes(8, "little")
    return size + masked(size).to_bytes(4, "little")


def test_an_absurd_length_is_refused_at_its_header():
    assert "max_record_bytes" in read(tfrecord_header(1 << 60))[1]


@pytest.mark.parametrize("header", [tfrecord_header(1 << 30), recordio.MAGIC + b"\xff\xff\xff\x1f"])
def test_memory_follows_the_bytes_that_arrive_and_not_the_header(header):
    tracemalloc.start()
    try:
        assert "cut" in read(header + bytes(1000))[1]
        assert tracemalloc.get_traced_memory()[1] < 1 << 20
    finally:
        tracemalloc.stop()


@formats
def test_the_record_limit_is_exact(name):
    data = encoded(name, [b"a", bytes(10)])
    assert read(data, max_record_bytes=10) == ([b"a", bytes(10)], None)
    found, error = read(data, max_record_bytes=9)
    assert found == [b"a"]
    assert "limit of 9" in error


@pytest.mark.parametrize("limits", [{"max_record_bytes": 0}, {"max_inflation": float("nan")}])
def test_senseless_limits_are_refused(limits):
    with pytest.raises(ConfigError, match=next(iter(limits))):
        Limits(**limits)


@pytest.mark.parametrize("size", [1, 5, 4096])
@pytest.mark.parametrize("end", [b"", b"\n"])
def test_lines_lose_only_their_line_feed(size, end):
    lines = [b"one", b"", b"two\r", "três".encode(), b"last"]
    assert read(b"\n".join(lines) + end, size=size) == (lines, None)


@pytest.mark.parametrize("size", [1, 4096])
def test_an_overlong_line_is_refused(size):
    found, error = read(b"short\n" + b"x" * 100 + b"\nmore", size=size, max_record_bytes=20)
    assert found == [b"short"]
    assert error.startswith("record 1: a size of")


def test_joined_gzip_objects_are_one_stream():
    data = b"".join(map(gzip.compress, [b"a\nb", b"", b"c\nd\n"]))
    assert read(data, size=5) == ([b"a", b"bc", b"d"], None)


def test_gzip_among_plain_text_does_not_pass_as_text():
    found, error = read(b"some plain text\n" + gzip.compress(b"packed\n"), "TextLine")
    assert found == [b"some plain text"]
    assert "gzip" in error


def test_plain_data_after_gzip_is_an_error():
    assert "uncompressed file" in read(gzip.compress(b"packed line one\n") + b"plain line\n")[1]


def test_a_gzip_bomb_is_refused_until_the_limit_is_raised(monkeypatch):
    monkeypatch.setattr("pipemode.framing.gzip.FREE_BYTES", 1 << 20)
    data = gzip.compress(tfrecord.encode(bytes(8 << 20)))
    assert "max_inflation" in read(data)[1]
    assert read(data, max_inflation=1100) == ([bytes(8 << 20)], None)


def test_a_tfrecord_whose_length_spells_gzips_magic_is_not_gzip():
    payload = bytes(0x088B1F)
    assert read(tfrecord.encode(payload), size=1 << 20) == ([payload], None)


@pytest.mark.parametrize(
    ("data", "record_format", "words"),
    [
        (encoded("RecordIO"), "TFRecord", ["found RecordIO", "augmented manifest", "Example"]),
        (encoded("TFRecord"), "RecordIO", ["found TFRecord", 'record_format="TFRecord"']),
        (encoded("RecordIO"), "TextLine", ["found RecordIO", 'record_format="RecordIO"']),
        (b"\x89PNG\r\n\x1a\n" + bytes(20), "RecordIO", ["found PNG", "RecordWrapperType"]),
        (b"\xff\xd8\xff\xe0" + bytes(20), "auto", ["found JPEG", "RecordWrapperType"]),
        (b"just some text\n", "TFRecord", ["found text", "TextLine"]),
        ("some text\n".encode("utf-16"), "TextLine", ["UTF-16", "UTF-8"]),
        (gzip.compress(gzip.compress(b"text\n", mtime=0), mtime=0), "auto", ["compressed twice"]),
    ],
)
def test_a_wrong_format_is_named_with_its_remedy(data, record_format, words):
    found, error = read(data, record_format)
    assert found == []
    assert all(word in error.splitlines()[0] for word in words), error


@pytest.mark.parametrize("record_format", ["auto", "RecordIO", "TFRecord", "TextLine"])
def test_an_empty_stream_has_no_records(record_format):
    assert read(b"", record_format) == ([], None)


@pytest.mark.parametrize(
    ("data", "record_format", "cause", "remedy"),
    [
        (recordio.encode(b"cut short")[:-6], "auto", "the stream is cut", "look for a truncated"),
        (gzip.compress(b"text", mtime=0)[:-4], "auto", "the stream is cut", "look for a truncated"),
        (tfrecord.encode(b"a"), "RecordIO", "expected RecordIO", 'use record_format="TFRecord"'),
    ],
    ids=["parser", "gzip", "format"],
)
def test_an_error_has_its_place_cause_and_remedy_apart(data, record_format, cause, remedy):
    with pytest.raises(StreamError) as caught:
        list(RecordReader([data], record_format, first=7))
    assert caught.value.place == "record 7"
    assert caught.value.cause.startswith(cause)
    assert caught.value.remedy.startswith(remedy)


@pytest.mark.parametrize("name", ["RecordIO", "RecordIO in parts"])
@pytest.mark.parametrize("size", [1, 5, 4096])
def test_records_may_go_to_a_collector_in_pieces(name, size):
    assert read(encoded(name), size=size, collector=Spool) == (PAYLOADS, None)


@pytest.mark.parametrize("name", ["RecordIO", "RecordIO in parts"])
def test_a_collector_gets_the_same_records_before_any_cut_or_limit(name):
    data = encoded(name)
    for end in range(len(data)):
        (found, error), (same, own) = read(data[:end]), read(data[:end], collector=Spool)
        assert (found, error and error.partition(" it ends")[0]) == (
            same,
            own and own.partition(" it ends")[0],
        )
    assert read(data, max_record_bytes=10, collector=Spool) == read(data, max_record_bytes=10)
    assert read(data + bytes(8), collector=Spool) == read(data + bytes(8))
