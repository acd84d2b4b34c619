"""Searches a study for shortcuts: one pass for the evidence, then candidates, experiments and lists."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import permutations

import numpy as np
import torch

from conceptlens.concepts.shortcuts.candidates import propose, whitening_of
from conceptlens.concepts.shortcuts.evidence import Evidence, default_layer, gather
from conceptlens.concepts.shortcuts.forms import Patch
from conceptlens.concepts.shortcuts.members import Members, detector_of, find_members
from conceptlens.concepts.shortcuts.names import Opinion, ask_encoder, name_of
from conceptlens.concepts.shortcuts.pictures import examples_of, trial_of
from conceptlens.concepts.shortcuts.presence import CellWhitening
from conceptlens.concepts.shortcuts.proof import Proof, Proofs, prove
from conceptlens.concepts.shortcuts.result import OffObject, Shortcut, Shortcuts
from conceptlens.concepts.shortcuts.subject import Subject
from conceptlens.errors import ConceptLensError
from conceptlens.files import digest
from conceptlens.naming.encoder import as_encoder
from conceptlens.naming.vocabulary import load_words
from conceptlens.options.shortcuts import ShortcutOptions
from conceptlens.stats.significance import ENOUGH
from conceptlens.wording import counted

SAME_IMAGES = 0.5  # two concepts of a class are one if this share of the smaller's images has the other
NEARLY_AS_STRONG = 0.6  # a patch is the cause if erasing it does this share of what erasing more does
UNCHECKED = (
    "Neither masks nor the naming encoder say where the class is, so a patch may still be a part of it. "
    "Look at its pictures."
)


def search(subject: Subject, options: ShortcutOptions, seed: int, request: str = "") -> Shortcuts:
    if len(set(subject.groups)) < 3 * ENOUGH:
        raise ConceptLensError(
            f"The search for shortcuts needs at least {3 * ENOUGH} independent images, and the study has "
            f"{len(set(subject.groups))}. Fit a study of more images."
        )
    random, layer = np.random.default_rng(seed), options.get("layer") or default_layer(subject.network)
    evidence = gather(subject, layer, seed)
    with torch.no_grad():
        whitening, classes = whitening_of(evidence, random), evidence.classes()
        candidates = [
            each for pair in classes.items() for each in propose(evidence, whitening, *pair, random)
        ]
        tested = prove(evidence, candidates, random)
        doubts = {proof: proof.doubt(len(tested.proofs)) for proof in tested.proofs}
        for proof, other in permutations([each for each in doubts if not doubts[each]], 2):
            if not doubts[other] and proof.only_undoes(other):
                doubts[proof] = "It only undoes the shortcut of another class."
        opinions, notes = _opinions(subject, [each for each in doubts if not doubts[each]], options, random)
        for proof, opinion in opinions.items():
            if opinion.sees_class:
                doubts[proof] = "The naming encoder sees the class in it, so it is a part of the object."
        distinct = _distinct([each for each in doubts if not doubts[each]])
        detectors = [(each.form, detector_of(evidence, whitening, each)) for each in distinct]
        members = dict(zip(distinct, find_members(evidence, detectors), strict=True))
        members |= {each: Members(each.form, each.form.members.tolist()) for each in doubts if doubts[each]}

        for each in doubts:
            if doubts[each] and any(_same(each, other) for other in distinct):
                del members[each]

        shortcuts, numbers = [], Counter[tuple[int, str]]()
        for proof in sorted(members, key=lambda each: (doubts[each] is not None, -each.effect)):
            numbers[proof.form.label, proof.form.name] += 1
            number, word = (
                numbers[proof.form.label, proof.form.name],
                opinions.get(proof, Opinion(None, False)).word,
            )
            shortcuts.append(
                _described(evidence, proof, members[proof], number, word, doubts[proof], len(doubts))
            )
        return Shortcuts(
            shortcuts=tuple(shortcuts),
            off_object=tuple(sorted(_off_object(evidence, whitening), key=lambda each: -each.evidence)),
            task=str(subject.network.task),
            layer=layer,
            has_masks=subject.has_masks,
            classes=len(classes),
            screened=tested.screened,
            notes=(*_notes(evidence, tested), *notes),
            request=request,
        )


def _opinions(
    subject: Subject, proofs: Sequence[Proof], options: ShortcutOptions, random: np.random.Generator
) -> tuple[dict[Proof, Opinion], list[str]]:
    """The encoder is loaded only if a patch has passed its experiment."""
    patches = {each: each.form for each in proofs if isinstance(each.form, Patch)}
    unchecked = [UNCHECKED] if patches and not subject.has_masks else []
    if not patches or options.get("names") is False:
        return {}, unchecked
    try:
        encoder = as_encoder(options.get("encoder"), options.get("device"))
        words = encoder.words(load_words(options.get("vocabulary")))
        return {each: ask_encoder(form, encoder, words, random) for each, form in patches.items()}, []
    except ConceptLensError as error:
        return {}, [f"Patches are named by their colours only. {error}", *unchecked]


def _same(first: Proof, second: Proof) -> bool:
    one, other = first.form.members, second.form.members
    shared = len(np.intersect1d(one, other)) / min(len(one), len(other))
    return first.form.label == second.form.label and shared >= SAME_IMAGES


def _distinct(proofs: Sequence[Proof]) -> list[Proof]:
    """One of each concept: a corner mark comes along with the surroundings, and a lawn has patches."""

    def strength(proof: Proof) -> float:
        assert proof.erased is not None
        drop = float(np.mean(proof.erased[2].log_odds - proof.erased[1].log_odds))
        return drop / (NEARLY_AS_STRONG if isinstance(proof.form, Patch) else 1)

    kept: list[Proof] = []
    for proof in sorted(proofs, key=strength, reverse=True):
        if not any(_same(proof, each) for each in kept):
            kept.append(proof)
    return kept


def _described(
    evidence: Evidence,
    proof: Proof,
    members: Members,
    number: int,
    word: str | None,
    doubt: str | None,
    tests: int,
) -> Shortcut:
    subject, form = evidence.subject, members.form
    concept = subject.pairing.name(form.label)
    of_class = {image for image in range(len(subject.files)) if form.label in subject.labels(image)}
    of_class |= {image for image, seen in evidence.seen.items() if form.label in seen.labels}
    return Shortcut(
        id=digest(concept, form.name, str(number))[:8],
        concept=concept,
        label=form.label,
        name=name_of(proof.form, word),
        form=form.name,
        inserted=trial_of(form, proof.inserted, proof.p_inserted * tests, 1, pictured=doubt is None),
        erased=proof.erased and trial_of(form, proof.erased, proof.p_erased, -1, pictured=doubt is None),
        doubt=doubt,
        images=tuple(subject.names[image] for image in members.images),
        in_class=(len(of_class.intersection(members.images)), len(of_class)),
        crops=examples_of(form, members.images),
        edit={} if doubt else form.stored(),
    )


def _off_object(evidence: Evidence, whitening: CellWhitening) -> Iterator[OffObject]:
    for label, images in evidence.classes().items():
        shares, areas = [], []
        for image in images:
            if (
                label in evidence.seen[image].gradients
                and (off := evidence.off_object(image, label)) is not None
            ):
                support = evidence.support(image, label, whitening.mean)
                if support.sum() > 0:
                    shares.append(float((support * off).sum() / support.sum()))
                    areas.append(float(off.mean()))
        if shares:
            name = evidence.subject.pairing.name(label)
            yield OffObject(name, len(shares), float(np.mean(shares)), float(np.mean(areas)))


def _notes(evidence: Evidence, tested: Proofs) -> Iterator[str]:
    total = len(evidence.subject.files)
    if len(evidence.seen) < total:
        yield (
            f"A seeded sample of {len(evidence.seen):,} of the {total:,} images was searched. The list "
            "of a confirmed shortcut covers them all."
        )
    labels = {label for seen in evidence.seen.values() for label in seen.labels}
    if rare := len(labels) - len(evidence.classes()):
        yield (
            f"Not searched: {rare:,} of {len(labels):,} classes, which have fewer than {ENOUGH} independent "
            "images with the class or without it."
        )
    if tested.left_out:
        yield f"The budget of edited images left out the weakest {counted(tested.left_out, 'candidate')}."
