"""What stands out in an evaluation: failing concepts, real confusions, and signs of training images."""

import numpy as np
import pandas as pd
from scipy.special import bdtrc, ndtr

from conceptlens.failures.evaluation import BACKGROUND, Evaluation, SplitScore
from conceptlens.failures.scores.segmentation import FOUND_FROM
from conceptlens.failures.scores.weighted import scorer
from conceptlens.stats.dependence import correlation_within, independent_shares
from conceptlens.stats.indexing import in_turn
from conceptlens.stats.intervals import p_positive, share_interval, wilson_ends
from conceptlens.stats.significance import ENOUGH, SEARCH, significant

MIN_GAP = 0.1  # between a failing concept's rate of failure and the other concepts'
MIN_CONFUSED_GROUPS = 3
COMMON_CONFUSION = 0.1  # a share of a concept that matters even if its errors go to all classes alike
RARE_CONFUSION = 0.03  # and one that does not matter even if they all go to one
TRAINING_SPLITS = ("train", "trainval")
MIN_LEAD = 0.02  # of a training split's score
RESAMPLES = 20  # enough for a rough standard error; an AP is slow to compute
# Scores that models hardly reach on new images, and the objects that it takes to say so.
TOO_GOOD = {"classification": 0.998, "segmentation": 0.97, "detection": 0.95}
TOO_GOOD_OBJECTS = 100


def failing_concepts(evaluation: Evaluation) -> list[str]:
    """The concepts that fail more than the others beyond doubt, the surest failures first.

    An object fails if it is not found. For a segmenter, it fails by 1 − IoU.
    """
    objects, by_pixels = evaluation.objects, evaluation.task == "segmentation"
    failure = (1 - objects["iou"] if by_pixels else objects["missed"]).to_numpy(float)
    concepts, groups = objects["concept"].to_numpy(), pd.factorize(objects["group"])[0]
    members = objects.groupby("concept").indices
    tested = [name for name, rows in members.items() if objects["image"].iloc[rows].nunique() >= ENOUGH]
    worth = _independent_shares(failure, concepts, groups)
    surely_above = {}
    for name in tested if len(members) > 1 else []:
        inside = concepts == name
        excess = failure[inside] - failure[~inside].mean()
        if excess.mean() >= MIN_GAP:
            p_value = p_positive(excess, groups[inside]) if by_pixels else _fisher(failure, inside, worth)
            if significant(p_value, SEARCH, len(tested)):
                surely_above[name] = share_interval(failure[inside], groups[inside])[1]
    if by_pixels:
        return [name for name in evaluation.concepts["concept"] if name in surely_above]
    return sorted(surely_above, key=lambda name: -surely_above[name])


def _independent_shares(failure: np.ndarray, concepts: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Objects of one concept in one group tend to fail together, so each counts as less than one."""
    together = pd.Series(failure).groupby([concepts, groups]).ngroup().to_numpy()
    residuals = failure - pd.Series(failure).groupby(concepts).transform("mean").to_numpy()
    return independent_shares(together, correlation_within(residuals, together))


def _fisher(failure: np.ndarray, inside: np.ndarray, worth: np.ndarray) -> float:
    """Fisher's one-sided test, on the numbers of independent objects."""
    from scipy.stats import hypergeom

    own, others = round(worth[inside].sum()), round(worth[~inside].sum())
    failed, others_failed = round(own * failure[inside].mean()), round(others * failure[~inside].mean())
    return float(hypergeom.sf(failed - 1, own + others, failed + others_failed, own))


def real_confusions(evaluation: Evaluation) -> pd.DataFrame:
    """The lines of `confusions` that are more than stray errors, the surest large share first."""
    pair = ["concept", "taken_for"]
    if evaluation.task == "segmentation":
        cells = evaluation.pixels.rename(columns={"predicted": "taken_for"})
        table = evaluation.confusions.merge(cells.groupby(pair).size().reset_index(name="images"))
        share = (table["count"] / table["total"]).to_numpy(float)
        between_concepts = (table[pair] != BACKGROUND).all(axis=1).to_numpy()
        real = between_concepts & (share >= COMMON_CONFUSION) & (table["images"].to_numpy() >= ENOUGH)
    else:
        groups = evaluation.objects.dropna(subset="taken_for").groupby(pair)["group"].nunique()
        if groups.empty:
            return evaluation.confusions
        table = evaluation.confusions.merge(groups.reset_index(name="groups"))
        count, total, seen = (table[name].to_numpy() for name in ("count", "total", "groups"))
        share = wilson_ends(count / total, total * seen / count)[0]
        stands_out = _beyond_even_spread(evaluation, table) & (count >= RARE_CONFUSION * total)
        real = (seen >= MIN_CONFUSED_GROUPS) & ((share >= COMMON_CONFUSION) | stands_out)
    order = np.flatnonzero(real)[np.argsort(-share[real], kind="stable")]
    return table.iloc[order][evaluation.confusions.columns].reset_index(drop=True)


def _beyond_even_spread(evaluation: Evaluation, table: pd.DataFrame) -> np.ndarray:
    """Whether a class takes more of a concept's wrong answers than if they went to all classes alike."""
    others = max(len({*evaluation.concepts["concept"], *table["taken_for"]}) - 1, 1)
    wrong = table.groupby("concept")["groups"].transform("sum").to_numpy()
    p_values = bdtrc(table["groups"].to_numpy() - 1, wrong, 1 / others)
    return significant(p_values, SEARCH, table["concept"].nunique() * others)


def training_and_other_splits(evaluation: Evaluation) -> tuple[list[SplitScore], list[SplitScore]]:
    training = [each for each in evaluation.splits if each.split in TRAINING_SPLITS]
    return training, [each for each in evaluation.splits if each not in training]


def training_lead(evaluation: Evaluation) -> tuple[SplitScore, SplitScore] | None:
    """The training split and the largest other one, if the model does better on the first beyond doubt.

    The test resamples each split's groups, and sets the lead against the spread that this gives it.
    """
    training, others = training_and_other_splits(evaluation)
    if not training or not others:
        return None
    first, second = (max(splits, key=lambda each: each.objects) for splits in (training, others))
    lead = first.value - second.value
    if lead < MIN_LEAD or min(first.images, second.images) < ENOUGH:
        return None
    score, random, variance = scorer(evaluation), np.random.default_rng(0), 0.0
    for split in (first, second):
        inside = (evaluation.images["split"] == split.split).to_numpy(bool)
        groups, names = pd.factorize(evaluation.images["group"].where(inside))
        draws = random.multinomial(len(names), np.full(len(names), 1 / len(names)), RESAMPLES)
        variance += float(np.nanvar([score(inside * times[groups].astype(float))[0] for times in draws]))
    return (first, second) if significant(ndtr(-lead / np.sqrt(variance + 1e-12)), SEARCH) else None


def all_from_training(evaluation: Evaluation) -> bool:
    return bool(evaluation.images["split"].isin(TRAINING_SPLITS).all())


def too_good_for_new_images(evaluation: Evaluation) -> bool:
    """Only for images of no known split: on a validation split, a high score is the model's merit."""
    unknown = evaluation.images["split"].isna().all()
    enough = len(evaluation.objects) >= TOO_GOOD_OBJECTS
    return bool(unknown and enough and evaluation.value >= TOO_GOOD[evaluation.task])


def clearest_first(objects: pd.DataFrame) -> pd.DataFrame:
    """Large objects before small ones, sure mistakes before narrow ones, and each group in turn."""
    ordered = objects.sort_values(["area", "score"], ascending=False, kind="stable")
    return ordered.iloc[in_turn(ordered["group"].to_numpy())]


def failed_objects(evaluation: Evaluation, concept: str) -> pd.DataFrame:
    """For a segmenter also those that it finds with too many false pixels."""
    objects = evaluation.objects[evaluation.objects["concept"] == concept]
    poor = objects["iou"] < FOUND_FROM if evaluation.task == "segmentation" else False
    return clearest_first(objects[objects["missed"] | poor])


def confused_objects(evaluation: Evaluation, concept: str, taken_for: str) -> pd.DataFrame:
    """For a segmenter: the concept's objects in the images with such pixels, those with the most first."""
    objects = evaluation.objects[evaluation.objects["concept"] == concept]
    if evaluation.task != "segmentation":
        return clearest_first(objects[objects["taken_for"] == taken_for])
    cells = evaluation.pixels
    pixels = cells[(cells["concept"] == concept) & (cells["predicted"] == taken_for)].set_index("image")[
        "count"
    ]
    objects = objects[objects["image"].isin(pixels.index) & (objects["recall"] < 1)]
    return objects.loc[clearest_first(objects.assign(area=objects["image"].map(pixels))).index]


def lowest_concepts(evaluation: Evaluation, count: int = 5) -> pd.DataFrame:
    """Lines of `concepts`. Those with few objects are left out, unless all have few."""
    table = evaluation.concepts
    common = table[table["objects"] >= ENOUGH]
    return (table if common.empty else common).head(count)


def sample_rows(objects: pd.DataFrame) -> list[int]:
    """The study's samples that hold these objects, in their order."""
    return objects.loc[objects["row"] >= 0, "row"].drop_duplicates().tolist()
