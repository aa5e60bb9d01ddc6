"""CRC32C, computed by the processor's own instructions."""

from fastcrc.crc32 import iscsi


def crc32c(data: bytes | bytearray | memoryview, value: int = 0) -> int:
    """The checksum of `data`, continuing from the checksum `value` of what came before it."""
    return iscsi(data, value)


def masked(data: bytes | memoryview) -> int:
    """The checksum as TFRecord stores it."""
    crc = iscsi(data)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
