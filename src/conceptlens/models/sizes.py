"""The size at which an image goes into a model. Sizes are height and width. Nothing here needs torch."""

import math
from dataclasses import dataclass

Size = tuple[int, int]

SMALLEST_SIDE, LARGEST_SIDE = 4, 4096
#: Longer side / shorter side of the input shapes. The usual formats of cameras are among them.
ASPECT_RATIOS = (1, 7 / 6, 4 / 3, 3 / 2, 16 / 9, 2, 2.4, 3, 3.4, 4)
#: Relative to the area of the network's size. Only a size of a few strides needs this much room.
_LEAST_AREA, _MOST_AREA = 0.6, 2
#: A distortion counts this many times as much as a change of area by the same factor.
_DISTORTION_WEIGHT = 6
#: Aspect ratios within this factor of the network's own get no shape of their own.
_SAME_RATIO = 1.03


def _factor_between(one: float, other: float) -> float:
    """How far apart two numbers are, on a logarithmic scale."""
    return abs(math.log(one / other))


@dataclass(frozen=True)
class InputShapes:
    """Each image is stretched to whichever of a few shapes distorts it least."""

    #: In landscape. A portrait image gets one of them on end, so it is treated exactly alike.
    shapes: tuple[Size, ...]
    #: The network's own size, which is what a square image gets if no other shape is nearer.
    size: Size

    @staticmethod
    def around(size: Size, multiple: int) -> "InputShapes":
        """Shapes with about the area of `size`, whose sides are multiples of `multiple`."""
        own, area = (min(size), max(size)), size[0] * size[1]
        shapes = [own]
        for ratio in ASPECT_RATIOS:
            shape = _best_shape(area, ratio, multiple)
            if shape and _factor_between(shape[1] / shape[0], own[1] / own[0]) > math.log(_SAME_RATIO):
                shapes.append(shape)
        return InputShapes(tuple(dict.fromkeys(shapes)), size)

    def __call__(self, image_size: Size) -> Size:
        height, width = image_size
        ratio = max(height, width) / min(height, width)
        shorter, longer = min(self.shapes, key=lambda shape: _factor_between(shape[1] / shape[0], ratio))
        portrait = height > width or (height == width and self.size[0] > self.size[1])
        return (longer, shorter) if portrait else (shorter, longer)


def _best_shape(area: int, ratio: float, multiple: int) -> Size | None:
    rows = math.sqrt(area / ratio) / multiple
    candidates = [
        (count * multiple, columns * multiple)
        for count in (math.floor(rows), math.ceil(rows))
        for columns in (math.floor(count * ratio), math.ceil(count * ratio))
        if count * multiple >= SMALLEST_SIDE
    ]

    def cost(shape: Size) -> float:
        distortion = _factor_between(shape[1] / shape[0], ratio)
        return _DISTORTION_WEIGHT * distortion + _factor_between(shape[0] * shape[1], area)

    allowed = [shape for shape in candidates if _LEAST_AREA <= shape[0] * shape[1] / area <= _MOST_AREA]
    return min(allowed, key=cost, default=None)


@dataclass(frozen=True)
class SideLimits:
    """Each image is scaled until its shorter or its longer side reaches its limit, as detectors do."""

    shorter: int
    longer: int
    multiple: int = 1

    def __call__(self, image_size: Size) -> Size:
        scale = min(self.shorter / min(image_size), self.longer / max(image_size))
        if self.multiple == 1:  # the libraries round down; the small term undoes an error of the division
            height, width = (max(SMALLEST_SIDE, math.floor(side * scale + 1e-6)) for side in image_size)
        else:
            height, width = (
                max(1, round(side * scale / self.multiple)) * self.multiple for side in image_size
            )
        return height, width


@dataclass(frozen=True)
class FixedSize:
    """Every image is stretched to one size."""

    size: Size

    def __call__(self, image_size: Size) -> Size:
        return self.size


SizeRule = InputShapes | SideLimits | FixedSize
