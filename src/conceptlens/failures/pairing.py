"""Which concept each of a model's classes stands for.

Names decide where there are any. Numbers are read by one of the usual numberings, which the `votes` check:
a table with a line for each labelled object, holding its `concept` and the `output` that it was given.
"""

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass

import pandas as pd
from scipy.special import bdtrc

from conceptlens.data.canvas import BACKGROUND as MASK_BACKGROUND
from conceptlens.data.canvas import VOID
from conceptlens.data.id_maps import role
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.failures.evaluation import BACKGROUND
from conceptlens.failures.truth import Truth
from conceptlens.stats.significance import ANSWER, significant
from conceptlens.wording import listing

NAME_THEM = "Give --classes a file that names the model's classes, one a line, in the order of their numbers."
# PASCAL VOC's names of COCO's classes. Models are published with either.
SYNONYMS = {"aeroplane": "airplane", "motorbike": "motorcycle", "sofa": "couch", "tvmonitor": "tv"}
SYNSET = re.compile(r"n\d{8}\b")  # how ImageNet names its folders
MIN_OBJECTS = 3
MIN_KAPPA = 0.2  # the share of the way from chance to full agreement at which a numbering is borne out

ClassId = int | str


@dataclass(frozen=True)
class Pairing:
    names: Mapping[ClassId, str]  # a concept, or for any other class a name of its own
    concepts: frozenset[str]  # those that the model has a class for
    notes: tuple[str, ...] = ()

    def name(self, output: ClassId) -> str:
        return self.names.get(output, f"class {output}")

    def of_pixels(self, outputs: Collection[int]) -> dict[int, str]:
        """Names for a mask's ids. An id that means void is no class at all."""
        names = {each: self.names.get(each, BACKGROUND if each == 0 else f"class {each}") for each in outputs}
        roles = {each: name if name in self.concepts else role(name) for each, name in names.items()}
        return {
            each: BACKGROUND if name == MASK_BACKGROUND else name
            for each, name in roles.items()
            if name != VOID
        }


def by_name(concepts: Collection[str], names: Mapping[ClassId, str]) -> Pairing:
    """Takes `Traffic_Light` for the concept `traffic light`, but never guesses between two concepts.

    A name such as `n02123045 tabby, tabby cat` also stands for each of its parts that no other name has.
    """
    spelt: dict[str, list[str]] = {}
    for concept in concepts:
        spelt.setdefault(_plain(concept), []).append(concept)
    paired: dict[ClassId, str] = {}
    by_part: dict[str, list[ClassId]] = {}
    for output, name in names.items():
        name = clean_name(name)
        fitting = [name] if name in concepts else spelt.get(_plain(name), [])
        parts = [*SYNSET.findall(name), *SYNSET.sub("", name).split(",")]
        paired[output] = fitting[0] if len(fitting) == 1 else name
        for part in set(map(_plain, parts)):
            by_part.setdefault(part, []).append(output)
    taken = set(paired.values())
    for spelling, (concept, *namesakes) in spelt.items():
        outputs = by_part.get(spelling, [])
        if (
            concept not in taken
            and not namesakes
            and len(outputs) == 1
            and paired[outputs[0]] not in concepts
        ):
            paired[outputs[0]] = concept
    return Pairing(paired, frozenset(paired.values()) & frozenset(concepts))


def _plain(name: str) -> str:
    letters = re.sub(r"[\s_-]", "", name.casefold())
    return SYNONYMS.get(letters, letters)


def check_some_concept(truth: Truth, names: Collection[str], source: str) -> None:
    if truth.labelled.isdisjoint(names):
        raise ConceptLensError(
            f"The classes of {source} ({listing(sorted(set(names)))}) are none of the study's concepts "
            f"({listing(sorted(truth.labelled))}). {NAME_THEM}"
        )


def numberings(truth: Truth, from_zero: bool = False) -> list[Pairing]:
    """The usual ways to number the concepts, likeliest first. `from_zero` puts places ahead of ids."""
    ways = list(_numberings(truth))
    if from_zero:
        ways.sort(key=lambda way: 0 not in way[1])
    distinct: dict[frozenset[tuple[ClassId, str]], Pairing] = {}
    for place, (description, names) in enumerate(ways):
        notes = (f"The predicted classes are read as {description}.",) if place else ()
        distinct.setdefault(frozenset(names.items()), Pairing(names, truth.concepts, notes))
    return list(distinct.values())


def _numberings(truth: Truth) -> Iterator[tuple[str, dict[ClassId, str]]]:
    if all(name.isdecimal() and len(name) < 10 for name in truth.concepts):
        yield "the numbers that the concepts are named by", {int(name): name for name in truth.concepts}
    if truth.categories:
        yield "the labels' ids", dict(truth.categories)
    numbered = sorted((id, name) for id, name in truth.categories.items() if isinstance(id, int))
    names = {name for name in truth.categories.values() if role(name) == name} | truth.concepts
    orders = [
        ("the labels' categories", [name for _, name in numbered]),
        # Roboflow's exports list a category 0 that no object has.
        ("the labels' categories after the first", [name for id, name in numbered if id != 0]),
        ("the concepts' sorted names", sorted(names)),
        (
            "the concepts' sorted names, whatever their case",
            sorted(names, key=lambda name: (name.casefold(), name)),
        ),
        ("the concepts' sorted names, with 2 before 10", sorted(names, key=_natural)),
    ]
    for description, order in orders:
        for start in (0, 1) if truth.labelled <= set(order) else ():
            yield f"places among {description}, counted from {start}", dict(enumerate(order, start))


def _natural(name: str) -> tuple[str, str]:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), name.casefold()), name


def _right(way: Pairing, votes: pd.DataFrame) -> pd.Series:
    return votes["output"].map(way.names).astype(object) == votes["concept"].astype(object)


def likeliest(ways: list[Pairing], outputs: Collection[ClassId], votes: pd.DataFrame, source: str) -> Pairing:
    """For predictions that the user vouches for: the first way, unless the votes leave no doubt of another.

    Classes that are numbered in no known way are refused, since they would read as a poor model.
    """
    chosen, at_first = ways[0], _right(ways[0], votes)
    for way in ways[1:]:
        right = _right(way, votes)
        gained, lost = (right & ~at_first).sum(), (at_first & ~right).sum()
        names_all = all(output in way.names or output == 0 for output in outputs)
        clear = gained >= max(MIN_OBJECTS, 5 * lost) and right.mean() > 0.5
        if names_all and clear and right.sum() > _right(chosen, votes).sum():
            chosen = way
    # A poor model calls many things by one name. Renumbered classes give each concept a name of its own.
    usual = _usual(votes, "concept", "output")
    moved = {concept: chosen.name(each) for concept, each in usual.items() if chosen.name(each) != concept}
    if len(set(moved.values())) > max(len(usual) / 2, 1):
        examples = ", ".join(f"`{concept}` as `{moved[concept]}`" for concept in list(moved)[:3])
        raise ConceptLensError(
            f"The classes of {source} are numbered differently from the labels: it mostly predicts "
            f"{examples}. {NAME_THEM}"
        )
    return chosen


def agreement(way: Pairing, votes: pd.DataFrame) -> pd.Series:
    """For each image that has any: its number of right votes, of which one with a score of 0 counts half."""
    right = votes[_right(way, votes)]
    return ((1 + right["score"].clip(0, 1)) / 2).groupby(right["image"]).sum()


def borne_out(ways: list[Pairing], votes: pd.DataFrame) -> Pairing | None:
    """For a model that nobody vouches for: the best way, if it clearly beats chance and nothing is amiss."""
    if not ways or votes.empty:
        return None
    way = max(ways, key=lambda each: _right(each, votes).sum())
    right, shares = _right(way, votes), votes["concept"].value_counts(normalize=True)
    chance = float(votes["output"].map(way.names).map(shares).astype(float).fillna(0).mean())
    p_value = bdtrc(int(right.sum()) - 1, len(votes), chance)
    if right.mean() - chance < MIN_KAPPA * (1 - chance) or not significant(p_value, ANSWER):
        return None
    # A concept and an output that mostly meet each other belong together, whatever the numbering says.
    usual, owner = _usual(votes, "concept", "output"), _usual(votes, "output", "concept")
    moved = [each for concept, each in usual.items() if owner.get(each) == concept != way.name(each)]
    unnamed = [each for each in moved if each not in way.names and each != 0]
    return None if unnamed or len(moved) >= max(2, len(usual) / 20) else way


def _usual(votes: pd.DataFrame, by: str, value: str) -> dict[ClassId, ClassId]:
    """For each `by` with enough votes: the `value` that most of them have, if there is one."""
    counts, totals = votes.groupby([by, value], sort=False).size(), votes[by].value_counts()
    total = totals.loc[counts.index.get_level_values(0)].to_numpy()
    return dict(counts.index[(total >= MIN_OBJECTS) & (2 * counts.to_numpy() > total)].tolist())
