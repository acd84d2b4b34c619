"""Label Studio's brush masks: the RGBA bytes of a whole image, run-length encoded in a stream of bits.

The stream starts with the number of values (32 bits), the bits in a value less one (5), and four widths less
one (4 each). A run then has a bit that says whether it repeats one value, the choice among the four widths (2
bits), its length less one in that width, and its one value or all of them.
"""

from typing import Any

import numpy as np

from conceptlens.data.dataset import Unusable
from conceptlens.data.images import Size
from conceptlens.data.text import whole

MAX_BRUSH_BYTES = 4 * 2**20
_CHANNELS = 4


class _Bits:
    def __init__(self, content: bytes) -> None:
        self._content, self._place = content, 0

    def take(self, count: int) -> int:
        start, end = self._place, self._place + count
        if end > 8 * len(self._content):
            raise Unusable("damaged run-length mask", "it ends too soon")
        self._place = end
        return int.from_bytes(self._content[start // 8 : (end + 7) // 8]) >> (-end % 8) & ((1 << count) - 1)


def brush_mask(numbers: Any, size: Size) -> np.ndarray:
    """The pixels that are at least half as opaque as the most opaque."""
    if not isinstance(numbers, list):
        raise Unusable("damaged run-length mask", "it is no list of bytes")
    if len(numbers) > MAX_BRUSH_BYTES:
        raise Unusable(f"brush mask beyond the limit of {MAX_BRUSH_BYTES >> 20} MiB")
    values = list(map(whole, numbers))
    if not all(0 <= each < 256 for each in values):
        raise Unusable("damaged run-length mask", "it is no list of bytes")
    bits = _Bits(bytes(values))
    total, value_bits = bits.take(32), bits.take(5) + 1
    if total != size[0] * size[1] * _CHANNELS or value_bits != 8:
        raise Unusable("damaged run-length mask", f"it holds {total} values for {size[0] * size[1]} pixels")
    widths = [bits.take(4) + 1 for _ in range(4)]
    alpha, start = bytearray(), 0
    while start < total:
        repeats = bits.take(1)
        length = bits.take(widths[bits.take(2)]) + 1
        if repeats:
            alpha += bytes([bits.take(8)]) * ((start + length) // _CHANNELS - start // _CHANNELS)
        else:
            alpha += bits.take(8 * length).to_bytes(length)[(_CHANNELS - 1 - start) % _CHANNELS :: _CHANNELS]
        start += length
    opacity = np.frombuffer(alpha, np.uint8, size[0] * size[1]).reshape(size)
    return opacity > opacity.max() // 2
