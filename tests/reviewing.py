"""Makes suspects by hand, as the label check would report them."""

from dataclasses import asdict

from conceptlens.audit.result import Suspect, suspect_id

ACTIONS = {"class": "relabel", "missing": "add", "box": "move", "spurious": "remove", "twice": "remove"}


def suspect(folder, kind, image, *boxes, **fields):
    """About the annotations of `image` that lie at `boxes`. `image` is a place in `folder.images`."""
    line = folder.images.iloc[image]
    regions = list(folder.regions[folder.regions["image"] == line.image].itertuples())
    found = []
    for box in boxes:
        found.append(min(regions, key=lambda each: abs(each.box - box).sum()))
        regions.remove(found[-1])
    labels = [(each.concept, tuple(each.box.tolist())) for each in found] or [
        (fields["suggested"], fields["box"])
    ]
    usual = {
        "id": suspect_id(kind, line.image, line.digest, labels),
        "annotation_ids": tuple(each.annotation_id for each in found),
        "concept": labels[0][0],
        "suggested": labels[1][0] if kind == "twice" else None,
        "box": labels[0][1],
        "labelled_box": labels[0][1] if found else None,
        "score": 0.9,
        "likely": True,
        "action": ACTIONS.get(kind),
        "evidence": ("layers",),
    }
    return Suspect(kind=kind, image=line.image, **usual | fields)


def entry(suspect, **more):
    return asdict(suspect) | more


def download(*entries):
    return {"format": "conceptlens decisions", "version": 1, "decisions": list(entries)}
