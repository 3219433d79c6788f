"""The JPEG container, in whose application segments most cameras keep their measurements."""

from collections.abc import Iterator

from thermojax.errors import InputError

MAGIC = b"\xff\xd8\xff"
APP1, APP3, APP4, START_OF_SCAN, END = 0xE1, 0xE3, 0xE4, 0xDA, 0xD9


def segments(path: object, data: bytes) -> Iterator[tuple[int, bytes]]:
    """The marker (0xE1 for APP1) and payload of each segment before the compressed picture."""
    if not data.startswith(MAGIC):
        raise InputError(f"{path}: is not a JPEG")
    at = 2
    while at + 2 <= len(data):
        if data[at] != 0xFF:
            raise InputError(f"{path}: the JPEG is damaged: no segment starts at byte {at}")
        marker = data[at + 1]
        if marker in (START_OF_SCAN, END):
            return
        if marker == 0xFF:  # a fill byte
            at += 1
            continue
        end = at + 2 + max(2, int.from_bytes(data[at + 2 : at + 4]))
        if end > len(data):
            break
        yield marker, data[at + 4 : end]
        at = end
    raise InputError(f"{path}: the JPEG is truncated: it ends at byte {len(data):,}, before its picture")
