"""What the figures share."""

from collections.abc import Sequence
from io import BytesIO

from matplotlib.figure import Figure

from conceptlens.analysis.results import LayerResults
from conceptlens.errors import unknown
from conceptlens.findings.results import Results

Concepts = str | Sequence[str] | None


class Sheet(Figure):
    """A figure that needs no pyplot, and so neither a display nor closing, and still shows in a notebook."""

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def sheet(width: float, height: float) -> Figure:
    return Sheet((width, height), layout="constrained")


def plain(name: str) -> str:
    """Matplotlib would set what stands between two dollar signs as mathematics."""
    return name.replace("$", r"\$")


def layer_of(results: Results, layer: str | None) -> LayerResults:
    if layer is not None and layer not in results.layers:
        raise unknown("layer", layer, results.layers)
    return results.layers[layer or results.best_layer]


def concepts_of(layer: LayerResults, concepts: Concepts, limit: int | None = None) -> list[str]:
    """The concepts asked for, or else the `limit` with the most samples."""
    known = layer.concepts.sort_values("samples", ascending=False, kind="stable")["concept"].tolist()
    wanted = [concepts] if isinstance(concepts, str) else list(concepts or [])
    for concept in wanted:
        if concept not in known:
            raise unknown("concept", concept, known)
    return wanted or known[:limit]
