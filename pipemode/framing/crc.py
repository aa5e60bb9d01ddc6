"""CRC32C, computed by the processor's own instructions."""

from fastcrc.crc32 import iscsi

crc32c = iscsi
"""The checksum of some bytes. A second argument is the checksum of what came before them."""


def masked(data: bytes | memoryview) -> int:
    """The checksum as TFRecord stores it."""
    crc = crc32c(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
