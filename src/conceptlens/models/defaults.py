"""A middle, a deep and a last layer for any architecture."""

from collections.abc import Iterator

from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.adapters.base import Adapter
from conceptlens.models.catalogue import Catalogue

#: How far along the blocks each default lies.
DEPTHS = (0.6, 0.82, 1.0)
#: Fewer channels than this are a prediction, not a representation.
FEW_CHANNELS = 16


def _weighted(module: nn.Module) -> int:
    return sum(any(each.ndim > 1 for each in part.parameters(recurse=False)) for part in module.modules())


def _blocks(module: nn.Module, channels: dict[nn.Module, int], largest: float) -> Iterator[nn.Module]:
    """The outermost usable modules that are neither a large part of the model nor a series of blocks."""
    for child in module.children():
        parts = [part for part in child.modules() if isinstance(part, nn.Sequential | nn.ModuleList)]
        series = any(sum(_weighted(each) > 1 for each in part) > (part is not child) for part in parts)
        # The layers of a dense block each give a thin slice of its output.
        widths = [channels[each] for each in child.children() if each in channels]
        gathers = len(widths) > 2 and 4 * max(widths) < channels.get(child, 0)
        if child in channels and (gathers or (_weighted(child) <= largest and not series)):
            yield child
        else:
            yield from _blocks(child, channels, largest)


def default_layers(model: nn.Module, catalogue: Catalogue, adapter: Adapter) -> list[str]:
    """The outputs of blocks, outside the model's heads."""
    taps = catalogue.taps
    if not taps:
        raise ConceptLensError(
            "No layer of this model could be established as a map of the image. Name the layers and their "
            "layouts, as in --layers features --layout features=BCHW."
        )
    trunk = [
        name for name in taps if not f"{taps[name].output.module_name}.".startswith(adapter.heads)
    ] or list(taps)
    single = {
        tap.output.module: tap.layout.channels for name, tap in taps.items() if name == tap.output.module_name
    }
    blocks = set(adapter.blocks or _blocks(model, single, max(2, _weighted(model) / 3)))
    names = [name for name in trunk if taps[name].output.module in blocks]
    if len(names) < len(DEPTHS):  # then any layer will do, but each tensor only under its last name
        names = list({taps[name].output.reads: name for name in trunk}.values())
    for preferred in (
        lambda tap: tap.layout.channels >= FEW_CHANNELS,
        lambda tap: min(tap.layout.cells.shape) >= 4,
        lambda tap: _weighted(tap.output.module) > 0,
        lambda tap: _weighted(tap.output.module) > 1,
    ):
        if len(kept := [name for name in names if preferred(taps[name])]) >= len(DEPTHS):
            names = kept
    last = len(names) - 1
    picks = {max(0, min(round(depth * len(names)) - 1, last - i)) for i, depth in enumerate(reversed(DEPTHS))}
    return [names[i] for i in sorted(picks)]
