"""Asks the naming encoder about the top suspects of a wrong class.

A model cannot tell its own error from a label's. An encoder that has learned from other data can, if it knows
the two concepts by name. That is tested on a few of their labelled objects.
"""

from dataclasses import replace

import numpy as np
from scipy.special import expit, logit

from conceptlens.audit.labels import LIKELY, StudyLabels, below_likely
from conceptlens.audit.result import Suspect, Suspects, ranked
from conceptlens.data.dataset import Box, Tally
from conceptlens.naming.crops import Crop
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.sample_crops import crop_around

LOWEST_SCORE = 0.2  # below which no opinion makes a suspect likely
CROPS = 150  # for suspects and examples together
EXAMPLES = 2  # of each concept
SMALLEST_SIDE = 16  # in pixels
#: The lead for the suggestion, in cosine, that counts as one unit of log odds, and the most that it adds.
UNIT, MOST = 0.012, 2.5


def candidates(found: Suspects) -> list[Suspect]:
    return [
        each
        for each in found.items
        if each.kind == "class"
        and each.score >= LOWEST_SCORE
        and min(each.box[2] - each.box[0], each.box[3] - each.box[1]) >= SMALLEST_SIDE
    ]


def with_second_opinion(
    labels: StudyLabels, found: Suspects, encoder: Encoder, most: int = CROPS
) -> Suspects:
    """Moves the scores. Where the encoder clearly sides with the label, the error is the model's."""
    asked: list[Suspect] = []
    concepts: set[str] = set()
    for each in candidates(found):
        more = concepts | {each.concept, str(each.suggested)}
        if len(asked) + 1 + EXAMPLES * len(more) <= most:
            asked, concepts = [*asked, each], more
    examples = _examples(labels, found, sorted(concepts))
    crops = [_crop(labels, each.image, each.box) for each in asked] + [crop for _, crop in examples]
    readable = np.array(encoder.can_embed(crops, Tally()), bool)
    if not readable.any():
        return replace(
            found, notes=(*found.notes, "The images are gone, so suspects have no second opinion.")
        )
    names = sorted(concepts)
    cosines = np.full((len(crops), len(names)), np.nan)
    embedded = encoder.crops([crop for crop, can in zip(crops, readable, strict=True) if can])
    cosines[readable] = embedded @ encoder.words(names).embeddings.T
    shown = np.array([concept for concept, _ in examples], object)

    changed, model_errors = {}, []
    for at, each in enumerate(asked):
        leads = cosines[:, names.index(str(each.suggested))] - cosines[:, names.index(each.concept)]
        own, other = (leads[len(asked) :][shown == name] for name in (each.concept, each.suggested))
        if np.isnan(leads[at]) or not (len(own) and len(other) and own.mean() < 0 < other.mean()):
            continue
        opinion = float(np.clip(leads[at] / UNIT, -MOST, MOST))
        score, evidence = float(expit(logit(min(each.score, 0.999)) + opinion)), each.evidence
        if opinion > 0:
            evidence = (*evidence, "encoder")
        else:
            score = below_likely(score)
        score = round(score, 6)
        changed[each.id] = replace(each, score=score, likely=score >= LIKELY, evidence=evidence)
        if opinion <= -1 and each.score >= 0.5:
            model_errors.append(each)
    items = ranked(changed.get(each.id, each) for each in found.items)
    return replace(found, items=items, model_errors=tuple(model_errors))


def _crop(labels: StudyLabels, image: str, box: Box) -> Crop:
    line = next(labels.images[labels.images["image"] == image].itertuples())
    return crop_around(labels.folder.image_file(line), box)


def _examples(labels: StudyLabels, found: Suspects, concepts: list[str]) -> list[tuple[str, Crop]]:
    """Each concept's largest objects that are under no suspicion, from different images."""
    doubted = {(each.image, id) for each in found.items if each.score >= 0.05 for id in each.annotation_ids}
    regions = labels.regions[labels.judged & labels.regions["concept"].isin(concepts)]
    regions = regions[
        [pair not in doubted for pair in zip(regions["image"], regions["annotation_id"], strict=True)]
    ]
    regions = regions.sort_values("area", ascending=False, kind="stable").drop_duplicates(
        ["concept", "image"]
    )
    chosen = regions.groupby("concept").head(EXAMPLES)
    return [(each.concept, _crop(labels, each.image, each.box)) for each in chosen.itertuples()]
