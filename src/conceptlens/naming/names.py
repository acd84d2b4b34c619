"""Names a study's sub-concepts and confusions, by words and by measured traits."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from types import MappingProxyType

import numpy as np

from conceptlens.analysis.results import Analysis, Confusion, LayerResults, Name
from conceptlens.data.dataset import Tally
from conceptlens.errors import ConceptLensError
from conceptlens.naming.contrast import Contrast, contrast, without
from conceptlens.naming.crop_budget import CropPlan, NamingQuestion, default_budget, plan
from conceptlens.naming.encoder import Encoder, as_encoder
from conceptlens.naming.sample_crops import embed_samples
from conceptlens.naming.traits import Trait, Traits
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.report import ResultOptions
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder

TOP = 5
FEWEST = 3  # crops on either side of a comparison


@dataclass(frozen=True)
class Clues:
    """What is known about one sub-concept or confusion."""

    traits: list[Trait]
    details: list[str]
    contrast: Contrast | None = None
    crops: list[int] = field(default_factory=list)

    @property
    def word(self) -> str | None:
        return self.contrast.name if self.contrast else None

    def labels(self) -> list[str]:
        """The reliable ones, first that which separates best. A measure wins a tie."""
        found = [(trait.label, trait.auc) for trait in self.traits]
        if self.contrast and self.word:
            found.append((self.word, self.contrast.auc))
        return list(dict.fromkeys(label for label, _ in sorted(found, key=lambda each: -round(each[1], 2))))

    def name(self, text: str | None) -> Name:
        words = self.contrast.words[:TOP] if self.contrast else []
        return Name(text, words, self.crops, self.details, reliable=self.word is not None)


def check_naming(options: ResultOptions) -> None:
    """Refuses the mistakes that show without an encoder."""
    if options.get("vocabulary") is not None:
        load_words(options["vocabulary"])
    if (crops := options.get("crops")) is not None and crops < 1:
        raise ConceptLensError(f"--crops must be at least 1, not {crops}. For no words, use --no-names.")


def with_names(folder: StudyFolder, analysis: Analysis, options: ResultOptions) -> Analysis:
    """The same analysis, with names for the best layer's sub-concepts and confusions.

    Without the encoder, the names are measured traits, and `names_missing` says why there are no words.
    """
    best, seed = analysis.best, folder.manifest.settings["seed"]
    splits = list(best.splits.values())
    if not splits and not best.confusions:
        return analysis
    clues, notes, missing = _measure(folder, best, analysis.groups, seed), list(analysis.notes), None

    splits.sort(key=lambda each: each[0].p_value)
    budget = options.get("crops") or default_budget(folder.samples["image"].nunique())
    planned = plan(folder.samples.assign(group=analysis.groups), splits, best.confusions, budget, seed)
    if planned.left_out:
        notes.append(
            f"Words were sought for the clearest {len(planned.questions)} sub-concepts and confusions; the "
            f"other {planned.left_out} have measured traits only. For more, raise `--crops` from {budget}."
        )
    words, tally = load_words(options.get("vocabulary")), Tally()
    try:
        encoder = as_encoder(options.get("encoder"), options.get("device"))
        for question, found, rows in _answers(folder, planned, encoder, words, tally, seed):
            clues[id(question.about)] = replace(clues[id(question.about)], contrast=found, crops=rows)
    except ConceptLensError as error:
        missing = f"The names are measured traits only, without words. {error}"
        note(missing)
    notes += [f"In naming, {line}." for line in tally.lines()]

    layers = MappingProxyType({**analysis.layers, best.layer: _named(best, clues)})
    return replace(analysis, layers=layers, notes=tuple(notes), names_missing=missing)


def _named(layer: LayerResults, clues: dict[int, Clues]) -> LayerResults:
    sub_concepts, confusions = [], []
    for siblings in layer.splits.values():
        own = [clues[id(part)] for part in siblings]
        for part, each, text in zip(siblings, own, _distinct([each.labels() for each in own]), strict=True):
            sub_concepts.append(replace(part, name=each.name(text)))
    for confusion in layer.confusions:
        each = clues[id(confusion)]
        confusions.append(replace(confusion, name=each.name(", ".join(each.labels()[:2]) or None)))
    return replace(layer, sub_concepts=sub_concepts, confusions=confusions)


def _measure(folder: StudyFolder, layer: LayerResults, groups: np.ndarray, seed: int) -> dict[int, Clues]:
    """The traits of every sub-concept and confusion, by its `id`."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(layer.usable))
    rows_of = {
        name: rows[places] for name, places in folder.samples.iloc[rows].groupby("concept").indices.items()
    }
    confused = {concept for confusion in layer.confusions for concept in confusion.concepts}
    traits = Traits(
        folder,
        [part.members for part in layer.sub_concepts]
        + [np.array(confusion.rows) for confusion in layer.confusions]
        + [rows_of[concept] for concept in confused],
        groups,
    )
    clues = {id(each): _of_confusion(each, rows_of, traits) for each in layer.confusions}
    for siblings in layer.splits.values():
        for part in siblings:
            found = traits.between(
                part.members, np.concatenate([s.members for s in siblings if s is not part])
            )
            clues[id(part)] = Clues(found, [trait.text for trait in found])
    return clues


def _of_confusion(confusion: Confusion, rows_of: dict[str, np.ndarray], traits: Traits) -> Clues:
    """Each concept's confused samples against its other ones. A trait names the pair only if both have it."""
    found = {}
    for concept in confusion.concepts:
        confused = np.isin(rows_of[concept], confusion.rows)
        found[concept] = traits.between(rows_of[concept][confused], rows_of[concept][~confused])
    first, second = found.values()
    shared = [trait for trait in first if trait.label in {other.label for other in second}]
    together = {f"with {concept}" for concept in confusion.concepts}
    shared += [replace(trait, label="seen together") for trait in first + second if trait.label in together]
    return Clues(
        shared,
        [
            f"The confused {concept} samples are {trait.text}"
            for concept, each in found.items()
            for trait in each
        ],
    )


def _answers(
    folder: StudyFolder, planned: CropPlan, encoder: Encoder, texts: list[str], tally: Tally, seed: int
) -> Iterator[tuple[NamingQuestion, Contrast, list[int]]]:
    """Each question that has enough readable crops, with its words and its members, best first."""
    if not planned.questions:
        return
    words = encoder.words(texts)
    rows, embeddings = embed_samples(folder, np.array(sorted(planned.rows)), encoder, tally)
    if not len(rows):
        raise ConceptLensError("The images are no longer where, or as, they were fitted.")
    for question in planned.questions:
        *parts, others = (np.flatnonzero(np.isin(rows, each)) for each in (*question.parts, question.others))
        candidates = without(words, question.concepts)
        if min(map(len, [*parts, others])) >= FEWEST and len(candidates.texts) >= 2:
            found = contrast([embeddings[each] for each in parts], embeddings[others], candidates, seed)
            yield question, found, rows[np.concatenate(parts)[found.order]].tolist()


def _distinct(labels: list[list[str]]) -> list[str | None]:
    """Siblings' names. Those that would share one get their second label too, and failing that a number."""
    firsts = Counter(each[0] for each in labels if each)
    texts = [", ".join(each[: min(firsts[each[0]], 2)]) if each else None for each in labels]
    return [f"{text} ({n})" if text and texts.count(text) > 1 else text for n, text in enumerate(texts, 1)]
