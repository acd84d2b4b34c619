"""A middle, a deep and a last layer for any architecture."""

from collections.abc import Callable, Iterator

from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.adapters.base import Adapter
from conceptlens.models.catalogue import Catalogue, Tap
from conceptlens.models.predictions.reader import Reader

#: How far along the blocks each default lies.
DEPTHS = (0.6, 0.82, 1.0)
#: Fewer channels than this are a prediction, not a representation.
FEW_CHANNELS = 16
#: A grid with a shorter side than this says little about where something is.
FEW_CELLS = 4

_WEIGHT_LAYERS = (nn.Conv2d, nn.ConvTranspose2d, nn.Linear)

Taps = dict[str, Tap]


def _weight_layers(module: nn.Module) -> int:
    """How many convolutions, linear layers and the like the module holds."""
    return sum(any(each.ndim > 1 for each in part.parameters(recurse=False)) for part in module.modules())


def _holds_blocks(module: nn.Module) -> bool:
    """Whether the module is a series with a block in it, or has a series of several blocks."""
    for part in module.modules():
        if isinstance(part, nn.Sequential | nn.ModuleList):
            blocks = sum(_weight_layers(each) > 1 for each in part)
            if blocks > (0 if part is module else 1):
                return True
    return False


def _is_dense_block(module: nn.Module, channels: dict[nn.Module, int]) -> bool:
    """The layers of such a block each give only a thin slice of its output."""
    widths = [channels[child] for child in module.children() if child in channels]
    return len(widths) > 2 and 4 * max(widths) < channels[module]


def _blocks(module: nn.Module, channels: dict[nn.Module, int], largest: float) -> Iterator[nn.Module]:
    """The outermost usable modules that are neither a large part of the model nor a series of blocks."""
    for child in module.children():
        small = _weight_layers(child) <= largest and not _holds_blocks(child)
        if child in channels and (small or _is_dense_block(child, channels)):
            yield child
        else:
            yield from _blocks(child, channels, largest)


def _preferring(taps: Taps, condition: Callable[[Tap], bool], at_least: int) -> Taps:
    """Those that meet the condition, if there are enough of them."""
    kept = {name: tap for name, tap in taps.items() if condition(tap)}
    return kept if len(kept) >= at_least else taps


def _distinct(taps: Taps) -> Taps:
    """Each tensor only under its last name, which is that of the outermost module that returns it."""
    names = {tap.output.reads: name for name, tap in taps.items()}
    return {name: taps[name] for name in names.values()}


def _candidates(model: nn.Module, taps: Taps, adapter: Adapter) -> list[str]:
    """The outputs of blocks, in the order of the pass."""
    channels = {
        tap.output.module: tap.layout.channels for name, tap in taps.items() if name == tap.output.module_name
    }
    blocks = set(adapter.blocks or _blocks(model, channels, max(2, _weight_layers(model) / 3)))
    kept = {name: tap for name, tap in taps.items() if tap.output.module in blocks}
    if len(kept) < len(DEPTHS):  # then any layer will do
        kept = _distinct(taps)
    kept = _preferring(kept, lambda tap: tap.layout.channels >= FEW_CHANNELS, len(DEPTHS))
    kept = _preferring(kept, lambda tap: _weight_layers(tap.output.module) > 0, len(DEPTHS))
    kept = _preferring(kept, lambda tap: _weight_layers(tap.output.module) > 1, len(DEPTHS))
    *_, last = kept
    # The last block stays however small its grid is, because the model decides by it.
    fine = _preferring(kept, lambda tap: min(tap.layout.cells.shape) >= FEW_CELLS, len(DEPTHS) - 1)
    return [name for name in kept if name in fine or name == last]


def _spread(names: list[str]) -> list[str]:
    """The layers at `DEPTHS`. Where two would coincide, the earlier one moves forward."""
    picks, latest = [], len(names) - 1
    for depth in reversed(DEPTHS):
        if latest >= 0:
            picks.append(max(0, min(round(depth * len(names)) - 1, latest)))
            latest = picks[-1] - 1
    return [names[index] for index in reversed(picks)]


def _cells(tap: Tap) -> int:
    return tap.layout.cells.numel()


def _top_module(tap: Tap) -> str:
    return tap.output.module_name.partition(".")[0]


def _segmenters_last(taps: Taps, adapter: Adapter, classes: int) -> str | None:
    """The decoder's last features. Where the class scores are read straight off the backbone, those."""
    taps = {name: tap for name, tap in taps.items() if "aux" not in name.lower()}  # helpers for training
    score_channels = (1, 2) if classes == 2 else (classes,)
    scoring = [
        name
        for name, tap in taps.items()
        if tap.layout.channels in score_channels and isinstance(tap.output.module, _WEIGHT_LAYERS)
    ]
    if not scoring:
        return None
    scores = taps[scoring[-1]]
    earlier = {
        name: tap
        for name, tap in taps.items()
        if tap.output.depth < scores.output.depth and name not in scoring
    }
    if not earlier:
        return scoring[-1]
    *_, (name, features) = earlier.items()
    if adapter.heads:
        in_decoder = _in_head(features, adapter)
    else:  # a decoder either enlarges the grid again, or lies in one module with the final convolution
        enlarged = _cells(features) > min(map(_cells, earlier.values()))
        in_decoder = enlarged or _top_module(features) == _top_module(scores)
    return name if in_decoder else scoring[-1]


def _pixel_decoders_last(taps: Taps) -> str:
    """In MaskFormer and its kin, the queries have no grid. They read the finest map after the backbone."""
    backbones_end = min(taps.values(), key=_cells).output.depth
    later = _preferring(taps, lambda tap: tap.output.depth > backbones_end, 1)
    later = _preferring(later, lambda tap: isinstance(tap.output.module, nn.Conv2d), 1)
    return max(reversed(later), key=lambda name: _cells(later[name]))


def _detectors_last(taps: Taps, adapter: Adapter) -> str | None:
    """The last features of the head that classifies, at the middle level of the feature pyramid.

    Not the pyramid itself: it is part of torchvision's `backbone`, and is frozen with it.
    """
    head = {
        name: tap for name, tap in taps.items() if _in_head(tap, adapter) and _top_module(tap) != "backbone"
    }
    if not head:
        return None
    read = {tap.output.input_reads for tap in head.values() if isinstance(tap.output.module, _WEIGHT_LAYERS)}
    head = _preferring(head, lambda tap: tap.output.reads in read, 1)
    head = _preferring(head, lambda tap: "class" in tap.output.module_name, 1)
    head = _preferring(head, lambda tap: min(tap.layout.cells.shape) >= FEW_CELLS, 1)
    last_of_level = {_cells(tap): name for name, tap in head.items()}
    levels = sorted(last_of_level)
    return last_of_level[levels[len(levels) // 2]]


def _in_head(tap: Tap, adapter: Adapter) -> bool:
    return f"{tap.output.module_name}.".startswith(adapter.heads)


def default_layers(
    model: nn.Module, catalogue: Catalogue, adapter: Adapter, reader: Reader | None
) -> list[str]:
    """Blocks along the network. In a segmenter or detector, the last lies after the backbone.

    The backbone is often frozen, and two checkpoints then differ only in what follows it.
    """
    taps = catalogue.taps
    if not taps:
        raise ConceptLensError(
            "No layer of this model could be established as a map of the image. Name the layers and their "
            "layouts, as in --layers features --layout features=BCHW."
        )
    body = _preferring(taps, lambda tap: not _in_head(tap, adapter), 1)
    names = _spread(_candidates(model, body, adapter))
    last = None
    if reader and reader.task == "segmentation" and reader.map_path is None:
        last = _pixel_decoders_last(taps)
    elif reader and reader.task == "segmentation" and reader.class_count:
        last = _segmenters_last(taps, adapter, reader.class_count)
    elif reader and reader.task == "detection":
        last = _detectors_last(taps, adapter)
    if last is None or taps[last].output.depth <= taps[names[-1]].output.depth:
        return names
    # Of the three blocks, the one in between makes room.
    return [*dict.fromkeys([names[0], names[-1]]), last]
