"""Turns results into a short ranked list of plain statements.

A statement needs enough samples and has to hold beyond doubt, after counting all that were looked at.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from conceptlens.analysis.results import Finding, Results, SubConcept
from conceptlens.analysis.scores import ENOUGH
from conceptlens.wording import counted, interval, joined, listing

MANY_FAILURES = 0.1
FALSE_SPLITS = 0.05  # the chance of any, where every concept is one Gaussian


def findings(results: Results) -> list[Finding]:
    """Most important first. Call it again once there are names or weak spots."""
    limits = [
        (_weak_spots, 5),
        (_no_structure, 1),
        (_confusions, 3),
        (_suspects, 1),
        (_labelled_twice, 1),
        (_sub_concepts, 3),
        (_weak_concepts, 1),
        (_best_layer, 1),
        (_worse_layers, 2),
        (_failed_fits, 1),
    ]
    return [finding for source, most in limits for finding in islice(source(results), most)]


def _weak_spots(results: Results) -> Iterator[Finding]:
    for spot in (each for each in results.weak_spots or [] if each.significant):
        rate = getattr(spot, spot.failure)
        verb = "misses" if spot.failure == "misses" else "mislabels"
        these, rest = f"`{spot.title}`", f"other `{spot.concept}` objects"
        if spot.concept is None:
            these, rest = "the outliers", "the same concepts' other objects"
        text = f"The model {verb} {rate.value:.0%} of {these}, against {rate.control:.0%} of {rest}."
        detail = f"The rate rests on {counted(spot.objects, 'object')} ({interval(rate)}). "
        if spot.failure == "misses":
            verdict = "accounts" if spot.size_explains else "does not account"
            detail += f"Their size alone predicts {spot.size_rate:.0%}, so size {verdict} for it. "
        if spot.confused_with:
            detail += f"It most often takes them for `{spot.confused_with}`. "
        detail += "Collect or augment more examples like these."
        concepts = [spot.concept] if spot.concept else []
        yield Finding("weak spot", text, detail, spot.layer, concepts, spot.rows.tolist())


def _confusions(results: Results) -> Iterator[Finding]:
    twice = results.labelled_twice
    for each in results.best.confusions:
        first, second = each.concepts
        detail = (
            f"{each.overlap.value:.0%} of `{first}` samples are nearer to `{second}` than to their own "
            f"concept ({interval(each.overlap)}), and {each.reverse.value:.0%} the other way round. "
            f"Shuffled labels give {each.overlap.control:.0%} and {each.reverse.control:.0%}, "
            "and concepts that are apart 0%. "
        )
        if each.name and each.name.text:
            detail += f"What the confused samples have in common: {each.name.text}. "
        if both := int((twice["concept"].isin(each.concepts) & twice["other"].isin(each.concepts)).sum()):
            detail += f"Both labels are on {counted(both, 'region')} at once. "
        detail += "Check their labels, and add examples that tell them apart."
        text = f"The model confuses `{first}` with `{second}`."
        yield Finding("confusion", text, detail, results.best_layer, [first, second], each.rows)


def _suspects(results: Results) -> Iterator[Finding]:
    table = results.best.suspects
    likely = table[table["likely"]]
    if likely.empty or not results.best.learned:
        return
    common = Counter(zip(likely["concept"], likely["suggested"], strict=True)).most_common(3)
    text = f"{counted(len(likely), 'label')} {'looks' if len(likely) == 1 else 'look'} wrong."
    detail = (
        joined([f"{count} × `{own}` looks like `{other}`" for (own, other), count in common])
        + (", among others. " if sum(count for _, count in common) < len(likely) else ". ")
        + f"The suggested concept fits better by a cosine of {likely['score'].median():.2f}, against "
        f"{table['score'].median():+.2f} for a typical sample. "
        "An odd object can have a right label: look before you change it."
    )
    concepts = likely["concept"].unique().tolist()
    yield Finding("suspect labels", text, detail, results.best_layer, concepts, likely["row"].tolist())


def _labelled_twice(results: Results) -> Iterator[Finding]:
    table = results.labelled_twice
    if table.empty:
        return
    pairs = Counter(tuple(sorted(pair)) for pair in zip(table["concept"], table["other"], strict=True))
    text = f"{counted(len(table), 'region')} {'has' if len(table) == 1 else 'have'} two labels at once."
    detail = (
        joined([f"{count} × {listing(pair)}" for pair, count in pairs.most_common(3)])
        + (", among others. " if len(pairs) > 3 else ". ")
        + f"The masks have an IoU of {table['iou'].min():.2f} or more. Keep one label, unless both are meant."
    )
    concepts = list(dict.fromkeys(concept for pair, _ in pairs.most_common() for concept in pair))
    rows = list(dict.fromkeys(table[["row", "other_row"]].to_numpy().ravel().tolist()))
    yield Finding("labelled twice", text, detail, None, concepts, rows)


def _sub_concepts(results: Results) -> Iterator[Finding]:
    tested = int((results.best.concepts["images"] >= ENOUGH).sum())
    splits = [list(parts) for _, parts in groupby(results.best.sub_concepts, lambda part: part.concept)]
    sure = [parts for parts in splits if parts[0].p_value * tested < FALSE_SPLITS]
    for parts in sorted(sure, key=lambda parts: (not any(map(_name, parts)), parts[0].p_value)):
        concept, names = parts[0].concept, [name for part in parts if (name := _name(part))]
        text = f"The model splits `{concept}` into {len(parts)} sub-concepts"
        text += f"{':' if len(names) == len(parts) else ', among them'} {joined(names)}." if names else "."
        detail = (
            f"They hold {joined([f'{len(part.members):,}' for part in parts])} samples, and come back after "
            f"resampling (stability {min(part.stability for part in parts):.2f} or more, of 1). "
            "A single cloud of the same shape splits this well with a probability "
            f"{_probability(parts[0].p_value)}. Test the model on each of them."
        )
        examples = np.column_stack([part.members[:3] for part in parts]).ravel().tolist()
        yield Finding("sub-concepts", text, detail, results.best_layer, [concept], examples)


def _name(part: SubConcept) -> str | None:
    return f"“{part.name.text}”" if part.name and part.name.text else None


def _probability(value: float) -> str:
    return "below 0.001" if value < 0.001 else f"of {value:.3f}"


def _weak_concepts(results: Results) -> Iterator[Finding]:
    best, table = results.best, results.best.concepts
    at_chance = table["precision"] <= 1.5 * table["precision_control"] + 0.02
    weak = table[(table["images"] >= ENOUGH) & at_chance & (table["precision_high"] < best.precision.low)]
    if weak.empty or not best.learned:
        return
    weak = weak.sort_values("precision_high")
    concepts = weak["concept"].tolist()
    text = f"The model hardly tells {listing(concepts)} from other concepts."
    detail = (
        f"On average {weak['precision'].mean():.0%} of such a sample's {results.k} nearest neighbours show "
        f"the same concept. Chance gives {weak['precision_control'].mean():.0%}, and all concepts together "
        f"reach {best.precision.value:.0%}. For small objects, try a larger input size."
    )
    yield Finding("weak concepts", text, detail, best.layer, concepts)


def _retrieval(results: Results) -> str:
    precision = results.best.precision
    return (
        f"In `{results.best_layer}`, {precision.value:.0%} of a sample's {results.k} nearest neighbours "
        f"show the same concept ({interval(precision)}); chance gives {precision.control:.0%}."
    )


def _no_structure(results: Results) -> Iterator[Finding]:
    judged = (results.best.concepts["images"] >= ENOUGH).sum()
    near_chance = results.best.precision.high < results.best.precision.control + 0.25
    if judged >= 2 and near_chance and not any(layer.learned for layer in results.layers.values()):
        text = "No layer tells these concepts apart clearly better than chance."
        advice = " Try deeper layers or a larger input size, and see `conceptlens check` for misplaced masks."
        yield Finding("no structure", text, _retrieval(results) + advice, results.best_layer)


def _best_layer(results: Results) -> Iterator[Finding]:
    best = results.best
    if not best.learned:
        return
    others = [layer for layer in results.layers.values() if layer is not best]
    close = [
        each.layer
        for each in others
        if each.precision.high >= best.precision.value and each.usable.mean() > 1 - MANY_FAILURES
    ]
    if close:
        text = f"Trust `{best.layer}`: no layer tells the concepts apart clearly better."
    elif others:
        text = f"Trust `{best.layer}`: it tells the concepts apart best."
    else:
        text = f"`{best.layer}` tells the concepts apart better than chance."
    detail = _retrieval(results) + (f" About as good: {listing(close)}." if close else "")
    yield Finding("best layer", text, detail, best.layer)


def _worse_layers(results: Results) -> Iterator[Finding]:
    table = results.ranking.dropna(subset="worse_than").sort_values("precision")
    for layer, earlier in zip(table["layer"], table["worse_than"], strict=True):
        late, early = results.layers[layer].precision, results.layers[earlier].precision
        text = f"`{layer}` tells the concepts apart worse than the earlier `{earlier}`."
        detail = (
            f"{late.value:.0%} of a sample's nearest neighbours show the same concept ({interval(late)}), "
            f"against {early.value:.0%}; chance gives {late.control:.0%}. The later layer may be specialised "
            "for its task, or bypassed by a shortcut."
        )
        yield Finding("worse layer", text, detail, layer)


def _failed_fits(results: Results) -> Iterator[Finding]:
    table = results.ranking
    bad = table[(table["failed"] >= MANY_FAILURES * table["samples"]) & (table["failed"] >= ENOUGH)]
    if bad.empty:
        return
    worst = results.layers[bad["layer"][bad["failed"].idxmax()]]
    text = (
        f"{np.mean(~worst.usable):.0%} of the fits failed in `{worst.layer}`, so its figures leave them out."
    )
    detail = (
        f"A fit fails when no direction in the layer finds the mask. At least {MANY_FAILURES:.0%} did in "
        f"{listing(bad['layer'].tolist())}. Try a larger input size, a finer layer, or the `ridge` recipe."
    )
    yield Finding("failed fits", text, detail, worst.layer, rows=np.flatnonzero(~worst.usable).tolist())
