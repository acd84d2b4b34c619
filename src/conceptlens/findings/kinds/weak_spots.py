"""The model fails more often on a slice than on other objects of the same concepts and sizes."""

from collections.abc import Iterator

from conceptlens.failures.slices.results import WeakSpot
from conceptlens.findings.finding import Boxes, Kind, Statement, Tiles
from conceptlens.findings.results import Results
from conceptlens.wording import counted, joined

RARE_IN_TRAINING = 0.5  # of its share among the judged objects


def rule(results: Results) -> Iterator[Statement]:
    for spot in results.weak_spots.spots if results.weak_spots else ():
        evidence = Tiles(spot.rows) if spot.rows else Boxes(spot.errors)
        concepts = [spot.concept] if spot.concept else []
        yield Statement(sentence(spot), " ".join(details(spot)), evidence, None, concepts, spot.rows)


def sentence(spot: WeakSpot) -> str:
    rate, these = f"{spot.held_out.rate:.0%}", spot.description
    if spot.failure == "false detections":
        claim = f"The model is wrong in {rate} of {these}"
    elif spot.failure == "confusions" or spot.task == "classification":
        claim = f"The model gives a wrong class to {rate} of {these}"
    else:
        claim = f"The model misses {rate} of {these}"
    others = "the others" if spot.concept else "others of their concepts"
    sized = "" if spot.task == "classification" else " at the same size"
    return f"{claim}, against {spot.held_out.expected:.0%} of {others}{sized}."


def details(spot: WeakSpot) -> Iterator[str]:
    held_out = spot.held_out
    yield (
        f"That is {held_out.errors:,} of {held_out.objects:,} ({held_out.low:.0%} to {held_out.high:.0%}), "
        "in images that played no part in finding the slice."
    )
    yield (
        f"In all it has {counted(len(spot.members), spot.unit)} and {counted(len(spot.errors), 'error')}, "
        f"about {spot.extra_errors:,.0f} more than expected."
    )
    if spot.usual_confusion:
        name, count = spot.usual_confusion
        yield f"{count:,} of those errors are taken for `{name}`."
    named = spot.trait or spot.word
    if marks := spot.marks if named else spot.marks[1:]:  # otherwise the first is in its description
        yield f"Also typical are ones {joined(marks)}."
    if not named and not spot.marks:
        yield "No trait sets them apart, and a late layer may only mirror the error: judge by the pictures."
    if spot.in_training:
        alike, total = spot.in_training
        yield f"The training split has {alike:,} like them, among {total:,} of the same concepts."
    yield _advice(spot)


def _advice(spot: WeakSpot) -> str:
    if spot.failure == "false detections":
        return "Check whether these are objects without a label. If not, train on more such background."
    if spot.in_training and spot.in_training[0] >= RARE_IN_TRAINING * spot.share * spot.in_training[1]:
        return "They are not rare in training, so check their labels before collecting more."
    return f"Collect more like these: `conceptlens similar STUDY FOLDER --slice {spot.id}` ranks new images."


KIND = Kind("weak spot", "predictions", rule, view="weak_spots", most=5, tone="bad", anchor="slices")
