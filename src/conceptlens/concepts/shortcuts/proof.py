"""Decides which candidates the model's answer follows, within a budget of edited images.

Every candidate gets a short first experiment. The best go on to a full one, on other hosts.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from conceptlens.concepts.shortcuts.candidates import Candidate
from conceptlens.concepts.shortcuts.evidence import Evidence
from conceptlens.concepts.shortcuts.experiment import Arm, Laboratory
from conceptlens.concepts.shortcuts.forms import Form, Patch, Surroundings
from conceptlens.concepts.shortcuts.parts import may_be_part
from conceptlens.progress import bar
from conceptlens.stats.intervals import p_positive
from conceptlens.stats.significance import ANSWER, ENOUGH, significant

PASSES, FEWEST_EDITS, MOST_EDITS = 1.6, 400, 20_000  # the budget: edited images for each of the study's
SCREENING = 0.4  # the share of the budget for the first experiments
FIRST_HOSTS, HOSTS, MEMBERS = 6, 40, 20
PROMISING = 0.08  # the rise of the class's mean score in a first experiment
LEAST_EFFECT = 0.15


@dataclass(frozen=True, eq=False)
class Proof:
    """Each tuple holds the images as they are, edited, and in the control."""

    candidate: Candidate
    inserted: tuple[Arm, Arm, Arm]
    erased: tuple[Arm, Arm, Arm] | None

    @property
    def form(self) -> Form:
        return self.candidate.form

    @property
    def effect(self) -> float:
        return float(self.inserted[1].given.mean() - self.inserted[2].given.mean())

    @property
    def p_inserted(self) -> float:
        return p_positive(self.inserted[1].scores - self.inserted[2].scores)

    @property
    def p_erased(self) -> float:
        """By log-odds, since a model stays nearly sure of an image that it was trained on."""
        return 1.0 if self.erased is None else p_positive(self.erased[2].log_odds - self.erased[1].log_odds)

    def doubt(self, tests: int) -> str | None:
        """Why the experiment does not confirm it, as one of `tests` full experiments."""
        if self.effect < LEAST_EFFECT:
            return "Putting it into other images does little more than the control."
        if not significant(self.p_inserted, ANSWER, tests):
            return "What it does to other images could be chance."
        if not significant(self.p_erased, ANSWER):
            return "Erasing it does no more than the control."
        if isinstance(self.form, Patch) and may_be_part(self.form):
            return "It keeps to the middle of the images and is no stamp, so it may be a part of the object."
        if isinstance(self.form, Surroundings) and self.form.subject.network.task != "classification":
            return "A whole scene was pasted, and the model may see objects in it that have no label."
        if isinstance(self.form, Patch | Surroundings) and not self._knows_the_object():
            return "The labels do not say where this class is, so what was pasted may be the class itself."
        return None

    def _knows_the_object(self) -> bool:
        """Masks or boxes of other classes do not locate it. In class folders it is taken to be central."""
        subject, label = self.form.subject, self.form.label
        labelled = [label in subject.labels(member) for member in self.form.members]
        return not subject.has_masks or bool(np.mean(labelled) > 0.5)

    def only_undoes(self, other: "Proof") -> bool:
        """Whether it works only on hosts with another class's shortcut, as brightness does on dark images."""
        _, edited, control = self.inserted
        free = ~np.isin(edited.images, other.form.members)
        return free.sum() >= ENOUGH and edited.given[free].mean() - control.given[free].mean() < LEAST_EFFECT


@dataclass(frozen=True)
class Proofs:
    proofs: list[Proof]
    screened: int
    left_out: int  # candidates that the budget did not reach


def prove(evidence: Evidence, candidates: Sequence[Candidate], random: np.random.Generator) -> Proofs:
    subject, laboratory = evidence.subject, Laboratory(evidence)
    budget = int(min(max(PASSES * len(subject.files), FEWEST_EDITS), MOST_EDITS))
    drawn = {
        each: (
            subject.one_per_group(each.form.hosts, random),
            subject.one_per_group(each.form.members, random),
        )
        for each in candidates
    }
    testable = [each for each in candidates if len(drawn[each][0]) >= FIRST_HOSTS + ENOUGH]
    screened = sorted(testable, key=lambda each: -each.promise)[: int(SCREENING * budget / FIRST_HOSTS)]
    rises, proofs = {}, []
    with bar("Editing images", budget) as advance:
        for each in screened:
            hosts, members = drawn[each][0][:FIRST_HOSTS], drawn[each][1]
            edited = laboratory.insert(each.form, hosts, members[::-1], random, control=False)
            rises[each] = float((edited.scores - laboratory.unedited(each.form, hosts).scores).mean())
            advance(FIRST_HOSTS)
        promising = [each for each in screened if rises[each] >= PROMISING]
        # A patch cannot hide the host's object, as surroundings can, so the same rise says more.
        promising.sort(key=lambda each: -rises[each] * (1 if each.form.name == "surroundings" else 2))
        promising.sort(key=lambda each: isinstance(each.form, Patch) and may_be_part(each.form))
        for each in promising:
            if (before := laboratory.spent) + 2 * HOSTS > budget:
                break
            hosts, members = drawn[each]
            proofs.append(_in_full(laboratory, each, hosts[FIRST_HOSTS:][:HOSTS], members, random))
            advance(laboratory.spent - before)
        advance(budget - laboratory.spent)
    return Proofs(proofs, len(screened), len(testable) - len(screened) + len(promising) - len(proofs))


def _in_full(
    laboratory: Laboratory,
    candidate: Candidate,
    hosts: np.ndarray,
    members: np.ndarray,
    random: np.random.Generator,
) -> Proof:
    """It ends early where there is plainly no effect, which cannot make a false confirmation likelier."""
    form, part = candidate.form, max(len(hosts) // 3, ENOUGH)
    members = np.resize(members, max(len(hosts), len(members)))
    arms = [
        laboratory.insert(form, hosts[:part], members[:part], random, control) for control in (False, True)
    ]
    if part < len(hosts) and arms[0].given.sum() > arms[1].given.sum():
        rest = (
            laboratory.insert(form, hosts[part:], members[part:], random, control)
            for control in (False, True)
        )
        arms = [first + more for first, more in zip(arms, rest, strict=True)]
    proof = Proof(candidate, (laboratory.unedited(form, arms[0].images), arms[0], arms[1]), None)
    if proof.effect < LEAST_EFFECT:
        return proof
    members = members[: min(MEMBERS, len(np.unique(members)))]
    erased, control = (laboratory.erase(form, members, random, control) for control in (False, True))
    return Proof(candidate, proof.inserted, (laboratory.unedited(form, members), erased, control))
