"""Compares two studies' layers on the samples that both have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pandas as pd

from conceptlens.analysis import metrics
from conceptlens.analysis.space import Space, Spaces
from conceptlens.analysis.tables import identified
from conceptlens.errors import ConceptLensError
from conceptlens.loce.settings import FitSettings
from conceptlens.progress import track
from conceptlens.stats.indexing import members
from conceptlens.stats.intervals import MUTUAL
from conceptlens.stats.paired import paired_change, replaced_share
from conceptlens.stats.significance import ANSWER, ENOUGH, holm, significant
from conceptlens.store.folder import StudyFolder
from conceptlens.wording import counted, listing

NEIGHBOURS = 10
# For each measure: the sign of an improvement, and by how much dependent samples can inflate its variance.
MEASURES = {"precision": (1, MUTUAL), "overlap": (-1, MUTUAL), "iou": (1, 1.0)}
# These may differ: they change no LoCE's meaning, or belong to one model.
FREE_SETTINGS = {"seed", "combine", "toward"}

Layers = Sequence[str] | Mapping[str, str] | None


@dataclass(frozen=True)
class LayerChanges:
    """What changed from study A's layers to study B's. A `row` is one of B's."""

    samples: int  # that both have
    k: int
    groups: int  # of images, among those samples
    # A line for each layer and measure. Columns: layer (A's), layer_b, measure, images, samples, groups,
    # a, b, change, low, high, p_value (corrected for all tests), verdict ("worse", "better" or missing).
    layers: pd.DataFrame
    concepts: pd.DataFrame  # the same for each concept
    # The samples whose neighbours changed most, by layer. Columns: layer, layer_b, image, concept, replaced
    # (the share of the nearest that are new), precision_a, precision_b, neighbours_a, neighbours_b (rows),
    # annotation_ids, row.
    moved: pd.DataFrame
    notes: list[str]


class _GroupedAs(Spaces):
    """One study's samples in another's groups, so that both sides leave out the same neighbours."""

    def __init__(self, own: Spaces, rows: np.ndarray, other: Spaces, other_rows: np.ndarray) -> None:
        super().__init__(own.folder, own.settings)
        self.groups, self.adjacent = np.zeros(len(self.labels), int), other.adjacent
        self.groups[rows] = other.groups[other_rows]


def compare_layers(a: Spaces, b: Spaces, layers: Layers, tolerance: float, top: int) -> LayerChanges:
    _check_recipes(a.folder, b.folder)
    rows_a, rows_b = _shared(a.folder, b.folder)
    pairs = _layer_pairs(a.folder, b.folder, layers)
    a = _GroupedAs(a, rows_a, b, rows_b)
    notes = list(_notes(a.folder, b, rows_b, pairs, layers is None))
    lines, moved = [], []
    for layer_a, layer_b in track(pairs, "Comparing layers"):
        usable = a.usable(layer_a)[rows_a] & b.usable(layer_b)[rows_b]
        failed = ~a.folder.fits(layer_a).ok[rows_a] | ~b.folder.fits(layer_b).ok[rows_b]
        if failed.any():
            notes.append(
                f"In `{layer_b}`, {counted(failed.sum(), 'fit')} failed in either study. They count in "
                "the IoU, and are left out of precision and overlap."
            )
        before, after = _measured(a, layer_a, rows_a, usable), _measured(b, layer_b, rows_b, usable)
        names = {"layer": layer_a, "layer_b": layer_b}
        lines += [names | line for line in _lines(before, after, b, rows_b)]
        moved.append(_moved(before, after, b.folder, rows_b, top).assign(**names))
    table = pd.DataFrame(lines).astype({"concept": "str"})
    whole = table["concept"].isna()
    return LayerChanges(
        samples=len(rows_a),
        k=b.k,
        groups=len(np.unique(b.groups[rows_b])),
        layers=_judged(table[whole].drop(columns="concept"), tolerance),
        concepts=_judged(table[~whole], tolerance),
        moved=pd.concat(moved).set_index(["layer", "layer_b"]).reset_index(),
        notes=notes,
    )


def _check_recipes(a: StudyFolder, b: StudyFolder) -> None:
    one, two = (asdict(FitSettings.stored(each.manifest.settings)) for each in (a, b))
    differing = [name for name in one | two if name not in FREE_SETTINGS and one.get(name) != two.get(name)]
    if differing:
        listed = "; ".join(f"{name} {one.get(name)} against {two.get(name)}" for name in differing)
        raise ConceptLensError(
            f"The studies were fitted with different settings ({listed}), so a change would say nothing "
            f"about the models. {_advice(FitSettings.stored(a.manifest.settings))}"
        )


def _advice(reference: FitSettings) -> str:
    if reference.per_instance:  # no option fits that way any more
        return "Fit both again, into new folders."
    flags = [f"--recipe {reference.recipe}"]
    if not reference.per_object:
        flags.append("--per-image")
    if not reference.keep_shape:
        flags.append("--stretch")
    return f"Fit both in the same way, into new folders. A was fitted with {' '.join(flags)}."


def _shared(a: StudyFolder, b: StudyFolder) -> tuple[np.ndarray, np.ndarray]:
    in_a = pd.Index(a.samples["id"]).get_indexer(b.samples["id"])
    if (in_a < 0).all():
        raise ConceptLensError(
            f"{a.path} and {b.path} have no sample in common. Fit both on the same images and labels."
        )
    return in_a[in_a >= 0], np.flatnonzero(in_a >= 0)


def _layer_pairs(a: StudyFolder, b: StudyFolder, chosen: Layers) -> list[tuple[str, str]]:
    """By default the layers of one name; in two architectures that have none, in order from the deepest."""
    if chosen is not None:
        pairs = chosen.items() if isinstance(chosen, Mapping) else [(name, name) for name in chosen]
        if not pairs:
            raise ConceptLensError("No layer was given. Name some, or leave the option out.")
        return list(dict.fromkeys((a.shape(one).name, b.shape(two).name) for one, two in pairs))
    if same := [(name, name) for name in a.layers if name in b.layers]:
        return same
    ones, twos = ([name for name in folder.layers[::-1] if "+" not in name] for folder in (a, b))
    return list(zip(ones, twos, strict=False))[::-1]


def _notes(
    a: StudyFolder, spaces: Spaces, rows_b: np.ndarray, pairs: list[tuple[str, str]], by_default: bool
) -> Iterator[str]:
    b = spaces.folder
    for side, (letter, folder) in enumerate((("A", a), ("B", b))):
        if alone := len(folder.samples) - len(rows_b):
            yield f"Left out: {counted(alone, 'sample')} that only {letter} has."
        if by_default and (
            unpaired := [name for name in folder.layers if name not in {p[side] for p in pairs}]
        ):
            yield f"Left out: {listing(unpaired)} of {letter}. `--layers a=b` pairs two layers."
    if by_default and pairs[0][0] != pairs[0][1]:
        yield "The studies share no layer name, so layers are paired in order from the deepest."
    if a.manifest.model.size != b.manifest.model.size:
        sizes = ("x".join(map(str, folder.manifest.model.size)) for folder in (a, b))
        yield f"The input sizes differ ({' against '.join(sizes)}), which changes every measure too."
    groups = pd.Series(spaces.groups[rows_b]).groupby(b.samples["concept"].to_numpy()[rows_b]).nunique()
    if rare := groups.index[groups < ENOUGH].tolist():
        yield f"Concepts in fewer than {ENOUGH} groups of images get no verdict: {listing(rare, 8)}."


def _measured(spaces: Spaces, layer: str, rows: np.ndarray, usable: np.ndarray) -> dict[str, np.ndarray]:
    """Each measure, and the neighbours as positions in `rows`, as if the study had only these samples."""
    space = Space(spaces, layer, np.sort(rows[usable]))
    position = np.full(len(spaces.labels) + 1, -1)  # the last entry answers for the padding
    position[rows] = np.arange(len(rows))
    neighbours = space.spread(space.rows_of(space.pairs.neighbours[:, :NEIGHBOURS]), -1)
    return {
        "precision": space.spread(space.precision)[rows],
        "overlap": space.spread(metrics.overlapped(space.pairs))[rows],
        "iou": np.nan_to_num(spaces.folder.fits(layer).iou[rows]),
        "neighbours": position[neighbours[rows]],
    }


def _lines(
    before: dict[str, np.ndarray], after: dict[str, np.ndarray], spaces: Spaces, rows: np.ndarray
) -> Iterator[dict[str, object]]:
    groups, parts = spaces.groups[rows], zip(spaces.concepts, members(spaces.labels[rows]), strict=False)
    for concept, part in [(None, np.arange(len(rows))), *parts]:
        for measure, (_, inflation) in MEASURES.items() if len(part) else ():
            change = paired_change(before[measure][part], after[measure][part], groups[part], inflation)
            images = len(np.unique(spaces.images[rows][part]))
            yield {"concept": concept, "measure": measure, "images": images, **change._asdict()}


def _judged(table: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Whole layers and single concepts each get half of α, so that many concepts cannot drown a layer."""
    tested = (table["groups"] >= ENOUGH).to_numpy()
    p_values = np.full(len(table), np.nan)
    p_values[tested] = np.minimum(1, 2 * holm(table["p_value"].to_numpy()[tested]))
    gain = table["change"] * [MEASURES[measure][0] for measure in table["measure"]]
    verdicts = pd.Series(np.where(gain > 0, "better", "worse"), table.index, dtype="str")
    clear = significant(p_values, ANSWER) & (gain.abs() > tolerance)
    return table.assign(p_value=p_values, verdict=verdicts.where(clear)).reset_index(drop=True)


def _moved(
    before: dict[str, np.ndarray],
    after: dict[str, np.ndarray],
    folder: StudyFolder,
    rows: np.ndarray,
    top: int,
) -> pd.DataFrame:
    replaced = replaced_share(before["neighbours"], after["neighbours"])
    order = np.lexsort((-np.abs(after["precision"] - before["precision"]), -replaced))
    order = order[replaced[order] > 0][:top]
    table = pd.DataFrame({"row": rows[order], "replaced": replaced[order]})
    for letter, side in (("a", before), ("b", after)):
        table[f"precision_{letter}"] = side["precision"][order]
    for letter, side in (("a", before), ("b", after)):
        table[f"neighbours_{letter}"] = [rows[near[near >= 0]].tolist() for near in side["neighbours"][order]]
    return identified(folder, table)
