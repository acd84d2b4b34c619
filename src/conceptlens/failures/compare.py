"""Compares two studies on the samples that both have."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace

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
class Changes:
    """What changed from study A to study B. A `row` is one of B's."""

    samples: int  # that both have
    k: int
    tolerance: float
    # A line for each layer and measure. Columns: layer (A's), layer_b, measure, samples, images, a, b,
    # change, low, high, p_value (corrected for the number of tests), verdict ("worse", "better" or missing).
    layers: pd.DataFrame
    concepts: pd.DataFrame  # the same for each concept
    # The samples whose neighbours changed most, by layer. Columns: layer, layer_b, image, concept, replaced
    # (the share of the nearest that are new), precision_a, precision_b, neighbours_a, neighbours_b (rows),
    # annotation_ids, row.
    moved: pd.DataFrame
    notes: list[str]

    @property
    def regressions(self) -> pd.DataFrame:
        """The lines of `layers` and `concepts` that are worse. A whole layer's has no concept."""
        both = pd.concat([self.layers, self.concepts], ignore_index=True)[self.concepts.columns]
        return both[both["verdict"] == "worse"].reset_index(drop=True)

    @property
    def regressed(self) -> bool:
        return not self.regressions.empty

    @property
    def summary(self) -> str:
        if not self.regressed:
            return f"No regression on {counted(self.samples, 'shared sample')}."
        parts = []
        for layer, lines in self.regressions.groupby("layer_b", sort=False):
            concepts = lines["concept"].dropna().unique().tolist()
            parts.append(
                f"`{layer}`" + ("" if lines["concept"].isna().any() else f" (for {listing(concepts)})")
            )
        return f"B is worse than A in {', '.join(parts)}."


def changes(a: Spaces, b: Spaces, layers: Layers = None, tolerance: float = 0.02, top: int = 10) -> Changes:
    """A change gets a verdict if it is significant and larger than `tolerance`."""
    if not 0 <= tolerance <= 1:
        raise ConceptLensError(f"The tolerance must be from 0 to 1, not {tolerance}.")
    if top < 0:
        raise ConceptLensError(f"`top` must be 0 or more, not {top}.")
    _check_recipes(a.folder, b.folder)
    rows_a, rows_b = _shared(a.folder, b.folder)
    pairs = _layer_pairs(a.folder, b.folder, layers)
    if a.exclude_same_image != b.exclude_same_image:
        a, b = (Spaces(each.folder, replace(each.settings, exclude_same_image=True)) for each in (a, b))
    notes = list(_notes(a.folder, b.folder, rows_b, pairs, layers is None))
    lines, moved = [], []
    for layer_a, layer_b in track(pairs, "Comparing layers"):
        usable = a.folder.fits(layer_a).ok[rows_a] & b.folder.fits(layer_b).ok[rows_b]
        if not usable.all():
            notes.append(
                f"In `{layer_b}`, {counted((~usable).sum(), 'fit')} failed in either study. They count in "
                "the IoU, and are left out of precision and overlap."
            )
        before, after = _measured(a, layer_a, rows_a, usable), _measured(b, layer_b, rows_b, usable)
        names = {"layer": layer_a, "layer_b": layer_b}
        lines += [names | line for line in _lines(before, after, b, rows_b)]
        moved.append(_moved(before, after, b.folder, rows_b, top).assign(**names))
    table = pd.DataFrame(lines).astype({"concept": "str"})
    whole = table["concept"].isna()
    return Changes(
        samples=len(rows_a),
        k=b.k,
        tolerance=tolerance,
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
            f"The studies were fitted with different recipes ({listed}), so a change would say nothing about "
            "the models. Fit both in the same way."
        )


def _shared(a: StudyFolder, b: StudyFolder) -> tuple[np.ndarray, np.ndarray]:
    in_a = a.rows(b.samples["key"])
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
    a: StudyFolder, b: StudyFolder, rows_b: np.ndarray, pairs: list[tuple[str, str]], by_default: bool
) -> Iterator[str]:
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
    images = b.samples.iloc[rows_b].groupby("concept")["image"].nunique()
    if rare := images.index[images < ENOUGH].tolist():
        yield f"Concepts in fewer than {ENOUGH} images get no verdict: {listing(rare, 8)}."
    if b.samples["image"].iloc[rows_b].nunique() < ENOUGH:
        yield f"With fewer than {ENOUGH} shared images, no change can count as a regression."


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
    images, parts = spaces.images[rows], zip(spaces.concepts, members(spaces.labels[rows]), strict=False)
    for concept, part in [(None, np.arange(len(rows))), *parts]:
        for measure, (_, inflation) in MEASURES.items() if len(part) else ():
            change = paired_change(before[measure][part], after[measure][part], images[part], inflation)
            yield {"concept": concept, "measure": measure, **change._asdict()}


def _judged(table: pd.DataFrame, tolerance: float) -> pd.DataFrame:
    """Whole layers and single concepts each get half of α, so that many concepts cannot drown a layer."""
    tested = (table["images"] >= ENOUGH).to_numpy()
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
