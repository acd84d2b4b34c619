"""The names of a model's usable layers.

`relu@2` is a module's second call in a pass, and `fpn:pool` one of several maps that it returns.
"""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from fnmatch import fnmatchcase

from torch import nn

from conceptlens.errors import ConceptLensError, unknown
from conceptlens.models import layouts
from conceptlens.models.adapters.base import comes_from
from conceptlens.models.layouts import Layout
from conceptlens.models.survey import Output


@dataclass(frozen=True)
class Layer:
    name: str
    channels: int
    height: int
    width: int


@dataclass(frozen=True, eq=False)
class Tap:
    """Where a layer's grid is taken from, and how."""

    output: Output
    layout: Layout

    def layer(self, name: str) -> Layer:
        return Layer(name, self.layout.channels, *self.layout.cells.shape)


class Catalogue:
    def __init__(
        self,
        model: nn.Module,
        outputs: Sequence[Output],
        size: tuple[int, int],
        stated: Mapping[str, str],
        prefix: str = "",
    ) -> None:
        """`stated` maps names or patterns to layouts. Names may leave out `prefix`."""
        self.prefix = prefix
        self.outputs = outputs
        self.modules = dict(model.named_modules(remove_duplicate=False))
        #: In the order of the pass.
        self.taps: dict[str, Tap] = {}

        calls = {output.module_name: output.call for output in outputs}
        by_call = defaultdict(list)
        for output in outputs:
            by_call[output.module_name + (f"@{output.call}" if calls[output.module_name] > 1 else "")].append(
                output
            )
        used: Counter[str] = Counter()
        for name, group in by_call.items():
            found = {}
            for output in group:
                full = ":".join([name, *output.path])
                spellings = {full, name} if output is group[0] else {full}
                spellings |= {each.removeprefix(prefix) for each in spellings}
                patterns = [key for key in stated if any(fnmatchcase(each, key) for each in spellings)]
                used.update(patterns)
                if patterns:
                    found[full] = Tap(output, layouts.stated(stated[patterns[-1]], full, output.shape, size))
                elif layout := layouts.traced(output.shape, output.origin, size):
                    found[full] = Tap(output, layout)
            if len(found) == 1:
                found = {name: found.popitem()[1]}
            elif f"{name}:0" in found and comes_from(group[0].module, "transformers"):
                found = {name: found.pop(f"{name}:0"), **found}  # its blocks put their hidden state first
            self.taps |= found
        for pattern in stated.keys() - used.keys():
            raise unknown("layer in --layout", pattern, by_call)

    def tap(self, name: str) -> Tap:
        for spelling in (name, self.prefix + name):
            if tap := self.taps.get(spelling) or self._only_map(spelling):
                return tap
        raise ConceptLensError(
            self._refusal(self.prefix + name if self.prefix + name in self.modules else name)
        )

    def _only_map(self, name: str) -> Tap | None:
        """A module's only map also answers to its full path."""
        module, _, path = name.partition(":")
        tap = self.taps.get(module)
        return tap if tap and ":".join(tap.output.path) == path else None

    def _refusal(self, name: str) -> str:
        module = self.modules.get(name)
        if choices := [each for each, tap in self.taps.items() if tap.output.module is module]:
            return f"The layer {name!r} stands for several grids. Choose from: {', '.join(choices)}."
        own = [output for output in self.outputs if output.module is module]
        if own:
            shapes = ", ".join(dict.fromkeys(str(output.shape) for output in own[:4]))
            cause = f"The layer {name!r} has no grid: its output for one image is {shapes}."
            if any(output.origin.places is None and len(output.shape) in (3, 4) for output in own):
                cause = (
                    f"The layout of {name!r} cannot be established: its output for one image is {shapes}. If that "
                    f"is a map of the image, say how, as in --layout {name}=BCHW or --layout {name}=BNC:1+14x14."
                )
            # Among equally near layers, the later ones come first: they enclose the others.
            nearest = sorted(
                reversed(self.taps), key=lambda each: abs(self.taps[each].output.depth - own[0].depth)
            )
        else:
            cause = (
                f"Unknown layer {name!r}." if module is None else f"The model never calls {name!r} itself."
            )
            nearest = get_close_matches(name, self.taps, n=5, cutoff=0)
        return f"{cause} The nearest usable layers are: {', '.join(nearest[:5]) or 'none'}."
