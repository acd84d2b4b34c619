"""Names a study's sub-concepts and confusions, by words and by measured traits."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from itertools import groupby

import numpy as np

from conceptlens.analysis.results import Confusion, Name, Results, SubConcept
from conceptlens.data.dataset import Tally
from conceptlens.errors import ConceptLensError
from conceptlens.naming.contrast import Contrast, contrast, without
from conceptlens.naming.crop_budget import Plan, Question, default_budget, plan
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.sample_crops import embed_samples
from conceptlens.naming.traits import POSITIONS, Trait, Traits
from conceptlens.naming.vocabulary import Vocabulary, load_words
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder

TOP = 5
FEWEST = 3  # crops on either side of a comparison
SETTLED = 0.95  # the AUC at which a position explains a split


@dataclass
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


def add_names(
    folder: StudyFolder,
    results: Results,
    *,
    encoder: str | None = None,
    vocabulary: Vocabulary = None,
    device: str | None = None,
    crops: int | None = None,
) -> None:
    """Sets the names in the best layer, and encodes at most `crops` crops for them.

    Without the encoder, the traits remain and `results.names_missing` says why there are no words.
    """
    words = load_words(vocabulary)
    if crops is not None and crops < 1:
        raise ConceptLensError(f"crops must be at least 1, not {crops}. For no words at all, use --no-names.")
    splits = [list(each) for _, each in groupby(results.best.sub_concepts, lambda part: part.concept)]
    confusions, seed = results.best.confusions, folder.manifest.settings["seed"]
    if not splits and not confusions:
        return
    clues = _measure(folder, results, splits, seed)

    # A crop does not show where in the image it was.
    unexplained = [each for each in splits if not all(_is_a_position(clues[id(part)]) for part in each)]
    unexplained.sort(key=lambda each: each[0].p_value)
    budget = crops or default_budget(folder.samples["image"].nunique())
    planned = plan(folder.samples, unexplained, confusions, budget, seed)
    if planned.left_out:
        results.notes.append(
            f"Words were sought for the clearest {len(planned.questions)} sub-concepts and confusions; the "
            f"other {planned.left_out} have measured traits only. For more, raise `--crops` from {budget}."
        )
    tally = Tally()
    try:
        for question, found, rows in _answers(
            folder, planned, Encoder(encoder, device=device), words, tally, seed
        ):
            clues[id(question.about)].contrast, clues[id(question.about)].crops = found, rows
    except ConceptLensError as error:
        results.names_missing = f"The names are measured traits only, without words. {error}"
        note(results.names_missing)
    results.notes += [f"In naming, {line}." for line in tally.lines()]

    for siblings in splits:
        own = [clues[id(part)] for part in siblings]
        for part, each, text in zip(siblings, own, _distinct([each.labels() for each in own]), strict=True):
            part.name = each.name(text)
    for confusion in confusions:
        each = clues[id(confusion)]
        confusion.name = each.name(", ".join(each.labels()[:2]) or None)


def _measure(
    folder: StudyFolder, results: Results, splits: list[list[SubConcept]], seed: int
) -> dict[int, Clues]:
    """The traits of every sub-concept and confusion, by its `id`."""
    rows = np.random.default_rng(seed).permutation(np.flatnonzero(results.best.usable))
    rows_of = {
        name: rows[places] for name, places in folder.samples.iloc[rows].groupby("concept").indices.items()
    }
    confused = {concept for confusion in results.best.confusions for concept in confusion.concepts}
    traits = Traits(
        folder,
        [part.members for part in results.best.sub_concepts]
        + [np.array(confusion.rows) for confusion in results.best.confusions]
        + [rows_of[concept] for concept in confused],
    )
    clues = {id(each): _of_confusion(each, rows_of, traits) for each in results.best.confusions}
    for siblings in splits:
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


def _is_a_position(clues: Clues) -> bool:
    return bool(clues.traits) and clues.traits[0].label in POSITIONS and clues.traits[0].auc >= SETTLED


def _answers(
    folder: StudyFolder, planned: Plan, encoder: Encoder, texts: list[str], tally: Tally, seed: int
) -> Iterator[tuple[Question, Contrast, list[int]]]:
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
