"""The names of a model's usable layers.

`relu@2` is a module's second call in a pass, and `fpn:pool` one of several maps that it returns.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models.adapters.base import comes_from
from conceptlens.models.sizes import Size
from conceptlens.models.survey import ROOT, ModuleOutput, OutputPath
from conceptlens.models.tracing import layouts
from conceptlens.models.tracing.layouts import Layout
from conceptlens.models.tracing.positions import Trace


@dataclass(frozen=True)
class Layer:
    name: str
    channels: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Tap:
    """Where a layer's grid is taken from, and how."""

    output: ModuleOutput
    #: At the size that the model was surveyed at.
    layout: Layout
    #: The user's statement of the layout, if there is one.
    stated: str | None = None

    def layer(self, name: str) -> Layer:
        return Layer(name, self.layout.channels, *self.layout.cells.shape)

    def layout_at(self, size: Size, shape: tuple[int, ...], trace: Trace) -> Layout | None:
        """For an image of another size, for which the output has `shape` and `trace`."""
        return _layout(self.stated, shape, trace, size)


def _layout(stated: str | None, shape: tuple[int, ...], trace: Trace, size: Size) -> Layout | None:
    return layouts.stated(stated, shape, size) if stated else layouts.traced(shape, trace, size)


def _by_call(outputs: Sequence[ModuleOutput]) -> dict[str, list[ModuleOutput]]:
    """The outputs of each call of a module, under the name of that call."""
    calls = {output.module_name: output.call for output in outputs}
    groups = defaultdict(list)
    for output in outputs:
        repeated = calls[output.module_name] > 1
        groups[f"{output.module_name}@{output.call}" if repeated else output.module_name].append(output)
    return groups


def _named(name: str, first: ModuleOutput, taps: list[Tap]) -> dict[str, Tap]:
    """A call's first output has the call's name if no other is a map. In transformers it always has."""
    plain = len(taps) == 1 or (first.path == ("0",) and comes_from(first.module, "transformers"))
    return {
        name if plain and tap.output is first else ":".join([name, *tap.output.path]): tap for tap in taps
    }


class Catalogue:
    def __init__(
        self,
        model: nn.Module,
        outputs: Sequence[ModuleOutput],
        size: Size,
        stated: Mapping[str, str],
        prefix: str = "",
    ) -> None:
        """`stated` maps names or patterns to layouts. Names may leave out `prefix`."""
        self.prefix = prefix
        self.outputs = outputs
        self.modules = dict(model.named_modules(remove_duplicate=False))
        groups = _by_call(outputs)
        given: dict[ModuleOutput, str] = {}
        for pattern, text in stated.items():
            given |= self._stated(pattern, text, groups, size)
        #: In the order of the pass.
        self.taps: dict[str, Tap] = {}
        for name, group in groups.items():
            found = {each: _layout(given.get(each), each.shape, each.trace, size) for each in group}
            usable = [
                Tap(each, layout, given.get(each))
                for each, layout in found.items()
                if layout and not each.random
            ]
            self.taps |= _named(name, group[0], usable)

    def _stated(
        self, pattern: str, text: str, groups: Mapping[str, list[ModuleOutput]], size: Size
    ) -> dict[ModuleOutput, str]:
        matches = [
            output
            for name, group in groups.items()
            for output in group
            if any(
                fnmatchcase(spelling, wanted)
                for spelling in (name, ":".join([name, *output.path]))
                for wanted in (pattern, self.prefix + pattern)
            )
        ]
        if not matches:
            raise unknown("layer in --layout", pattern, groups)
        fitting = {each: text for each in matches if layouts.stated(text, each.shape, size)}
        if not fitting:
            raise ConceptLensError(
                f"The layout {text} does not fit {pattern}, whose output for one image is {matches[0].shape}."
            )
        return fitting

    def tap(self, name: str) -> Tap:
        for spelling in (name, self.prefix + name):
            if tap := self.taps.get(spelling) or self._only_map(spelling):
                return tap
        raise ConceptLensError(
            self._refusal(self.prefix + name if self.prefix + name in self.modules else name)
        )

    def name_of(self, module: nn.Module) -> str:
        """The name of one of the model's modules, if that is a usable layer."""
        names = [name or ROOT for name, each in self.modules.items() if each is module]
        if not names:
            raise ConceptLensError(
                f"The layer, a {type(module).__name__}, is no part of the model. Give one of the model's own "
                "modules, or a layer's name."
            )
        self.tap(names[0])
        return names[0]

    def returned_map(self, model: nn.Module, path: OutputPath | None) -> Tap | None:
        """The B × C × h × w map at `path` in what the model returns, if it is a usable layer."""
        for tap in reversed(self.taps.values()):
            if tap.output.module is model and tap.output.path == path and tap.layout.axes == "BCHW":
                return tap
        return None

    def _only_map(self, name: str) -> Tap | None:
        """A module's only map also answers to its full path."""
        module, _, path = name.partition(":")
        tap = self.taps.get(module)
        return tap if tap and ":".join(tap.output.path) == path else None

    def _refusal(self, name: str) -> str:
        module = self.modules.get(name)
        if choices := [each for each, tap in self.taps.items() if tap.output.module is module]:
            shown = choices if len(choices) <= 8 else [*choices[:3], "…", choices[-1]]
            cause = "is called more than once or returns several tensors"
            return f"The layer {name!r} {cause}. Choose from: {', '.join(shown)}."
        if own := [output for output in self.outputs if output.module is module]:
            cause = _why_not(name, own)
            distances = {each: abs(tap.output.depth - own[0].depth) for each, tap in self.taps.items()}
            # Of equally near layers, the shortest names come first: they enclose the others.
            nearest = sorted(distances, key=lambda each: (distances[each], len(each)))
        else:
            cause = (
                f"Unknown layer {name!r}." if module is None else f"The model never calls {name!r} itself."
            )
            nearest = get_close_matches(name, self.taps, n=5, cutoff=0)
        return f"{cause} The nearest usable layers are: {', '.join(nearest[:5]) or 'none'}."


def _why_not(name: str, outputs: list[ModuleOutput]) -> str:
    shapes = ", ".join(dict.fromkeys(str(output.shape) for output in outputs[:4]))
    if outputs[0].random:
        return f"The model draws random numbers before {name!r}, even in eval mode, so its grids would vary."
    if any(output.trace.positions is None and len(output.shape) in (3, 4) for output in outputs):
        return (
            f"The layout of {name!r} cannot be established: its output for one image is {shapes}. If that is "
            f"a map of the image, say how, as in --layout {name}=BCHW or --layout {name}=BNC:1+14x14."
        )
    return f"The layer {name!r} has no grid over the whole image: its output for one image is {shapes}."
