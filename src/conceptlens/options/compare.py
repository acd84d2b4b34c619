"""The options of `compare`."""

from collections.abc import Mapping, Sequence
from typing import Annotated

from conceptlens.options.declare import Flag, split_names
from conceptlens.options.report import AnalysisOptions


def _layer_pairs(text: str) -> dict[str, str]:
    pairs = (name.partition("=") for name in split_names(text) or [])
    return {one.strip(): two.strip() or one.strip() for one, _, two in pairs}


class CompareOptions(AnalysisOptions, total=False):
    layers: Annotated[
        Sequence[str] | Mapping[str, str] | str | None,
        Flag(
            "Layers, as x,y, or A's with B's, as x=u,y=v. Default: those of one name. "
            "Without predictions, different models pass only on layers that are named here.",
            parse=_layer_pairs,
        ),
    ]
    tolerance: Annotated[float | None, Flag("A change up to this is no regression. Default: 0.02.")]
    top: Annotated[int | None, Flag("Samples whose neighbours changed most, for each layer. Default: 10.")]
