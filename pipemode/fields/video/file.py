"""Opening a video with PyAV."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

import av

from pipemode.errors import MissingExtraError, SampleError
from pipemode.fields.base import describe

# Anything else at the top of an MP4 may be a camera's trailer, whose "length" means nothing.
_BOXES = frozenset(
    {b"ftyp", b"styp", b"moov", b"moof", b"mdat", b"sidx", b"free", b"skip", b"wide", b"uuid"}
)
_EBML_HEADER, _EBML_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def declared_length(file: BinaryIO, size: int) -> int:
    """The fewest bytes that an MP4, AVI or Matroska file must have; 0 if it does not say.

    FFmpeg reads a cut file up to the cut and reports a normal end, and a header's frame count is
    too often wrong to expose that. The byte lengths in the container's outer layer are reliable.
    """
    end = 0
    while end < size:
        file.seek(end)
        length = _element_length(file.read(16))
        if length is None:
            break
        end += length
    return end


def _element_length(head: bytes) -> int | None:
    """The length of the element that starts with `head`. A live recording leaves it open."""
    if len(head) < 8:
        return None
    if head.startswith(b"RIFF"):
        length = int.from_bytes(head[4:8], "little")
        return None if length in (0, 2**32 - 1) else 8 + length
    if head.startswith((_EBML_HEADER, _EBML_SEGMENT)) and head[4]:
        width = 9 - head[4].bit_length()
        unknown = 2 ** (7 * width) - 1
        length = int.from_bytes(head[4 : 4 + width], "big") & unknown
        return None if length == unknown else 4 + width + length
    if head[4:8] in _BOXES:
        length = int.from_bytes(head[:4], "big")
        if length == 1:
            length = int.from_bytes(head[8:16], "big")
        return length if length >= 8 else None
    return None


# Playlists are left out, since they make FFmpeg open the files and URLs that they name. The audio
# formats are here so that the message can say what such a file is.
_FORMATS = (
    "mov,matroska,avi,mpegts,mpeg,mpegvideo,flv,ogg,asf,mxf,nut,dv,gif,apng,ivf,yuv4mpegpipe,"
    "h264,hevc,m4v,mjpeg,obu,mp3,wav,flac,aac,aiff"
)
# Before version 19, PyAV fails on a title or other tag that is not UTF-8.
_LENIENT: dict[str, Any] = (
    {"metadata_errors": "replace"} if int(av.__version__.split(".")[0]) < 19 else {}
)
DECODER_THREADS = 3
"""Few, because a stream already decodes one video on each core."""


@contextmanager
def open_video(data: bytes | Path, max_pixels: int) -> Iterator[Any]:
    """The file's video stream. FFmpeg's errors in the block become `SampleError`."""
    start = _check_length(data)
    source = io.BytesIO(data) if isinstance(data, bytes) else f"file:{data.absolute()}"
    limit = {"max_pixels": str(min(4 * max_pixels + 2**16, 2**31 - 1))}  # FFmpeg counts padding.
    try:
        container = av.open(source, options={"format_whitelist": _FORMATS, **limit}, **_LENIENT)
    except MemoryError:  # FFmpeg's is an FFmpegError too, but not the file's fault.
        raise
    except (av.FFmpegError, OSError) as error:
        raise SampleError(
            f"expected a video such as MP4, WebM or AVI, found {describe(start)}, which FFmpeg "
            "cannot open",
            "if it is a video, it is cut or damaged, so copy or encode it again",
        ) from error
    with container:
        stream = _video_stream(container)
        decoder = stream.codec_context
        check_pixels(decoder.height, decoder.width, max_pixels)
        decoder.options = limit
        decoder.thread_type, decoder.thread_count = "AUTO", DECODER_THREADS
        try:
            yield stream
        except MemoryError:
            raise
        except av.FFmpegError as error:
            raise damaged(error.strerror) from error


def _check_length(data: bytes | Path) -> bytes:
    """Refuse a cut file, and return the first bytes of any other."""
    try:
        with io.BytesIO(data) if isinstance(data, bytes) else data.open("rb") as file:
            start = file.read(64)
            size = file.seek(0, os.SEEK_END)
            declared = declared_length(file, size)
    except OSError as error:
        raise SampleError(f"cannot read the file ({error.strerror})", "check its path") from error
    if declared > size:
        raise SampleError(
            f"the video is cut: it has {size:,} bytes of at least {declared:,}", "copy it again"
        )
    return start


def _video_stream(container: Any) -> Any:
    for stream in container.streams.video:
        if stream.disposition & av.stream.Disposition.attached_pic:  # An album's cover.
            continue
        if stream.codec_context is None:
            raise MissingExtraError(
                "FFmpeg has no decoder for this video", "encode it as H.264 or VP9"
            )
        return stream
    holds = "only audio" if container.streams.audio else "no stream that FFmpeg knows"
    raise SampleError(
        f"the file has no video, {holds}", "leave it out, or raise max_bad to skip it"
    )


def check_pixels(height: int, width: int, max_pixels: int) -> None:
    if width * height > max_pixels:
        raise SampleError(
            f"the video's frames are {height}×{width}, more than max_pixels={max_pixels:,}",
            "raise that limit if this is intended",
        )


def damaged(cause: str) -> SampleError:
    return SampleError(
        f"the video is damaged or cut ({cause})", "encode it again, or raise max_bad to skip it"
    )
