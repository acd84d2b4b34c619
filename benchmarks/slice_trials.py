"""Trials with known slices, the methods that ours is compared with, and how all of them are scored."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from altered_images import KINDS
from scipy.special import expit, logit, softmax
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import scale

from conceptlens.failures.slices.cases import Cases
from conceptlens.failures.slices.expected import log_size

SHARE_OF_IMAGES = (0.06, 0.14)  # that get one alteration
USUAL_RATE, SLICE_RATE = (0.05, 0.25), (0.6, 0.9)
DECOYS = 2  # alterations that are there and do no harm
FEWEST_GROUPS = 20  # of a slice within one concept


@dataclass(frozen=True)
class Trial:
    cases: Cases
    vectors: list[np.ndarray]
    traits: pd.DataFrame
    slices: list[tuple[str, np.ndarray]]  # each one's kind and members


def with_errors(versions, rows, concepts, slices, rng):
    """Errors depend on concept, size and image. A slice's objects fail at its own, higher rate."""
    objects = versions.objects.iloc[rows]
    concepts, groups = pd.factorize(concepts)[0], pd.factorize(objects["group"])[0]
    areas = objects["area"].to_numpy()
    by_concept = logit(rng.uniform(*USUAL_RATE, concepts.max() + 1))[concepts]
    chances = expit(by_concept - 0.4 * log_size(areas) + rng.normal(0, 0.5, groups.max() + 1)[groups])
    for _, members in slices:
        chances[members] = np.maximum(chances[members], rng.uniform(*SLICE_RATE))
    cases = Cases(rng.random(len(rows)) < chances, concepts, areas, groups)
    return Trial(cases, [each[rows] for each in versions.vectors], versions.traits.iloc[rows], slices)


def altered_trial(versions, count, rng):
    """`count` alterations fail. One in four of them fails only on one large concept."""
    objects = versions.objects
    kinds = rng.permutation(KINDS)[: count + DECOYS]
    chosen = np.full(objects["image"].max() + 1, "clean", object)
    for kind in kinds:
        offered = objects.loc[objects["kind"] == kind, "image"].unique()
        offered = rng.permutation(offered[chosen[offered] == "clean"])
        chosen[offered[: round(rng.uniform(*SHARE_OF_IMAGES) * len(chosen))]] = kind
    rows = np.flatnonzero(objects["kind"] == chosen[objects["image"]])
    here, slices = objects.iloc[rows], []
    for kind in kinds[:count]:
        members = (here["kind"] == kind).to_numpy()
        groups = here[members].groupby("concept")["group"].nunique()
        large = groups.index[groups >= FEWEST_GROUPS]
        if len(large) and rng.random() < 0.25:
            members = members & (here["concept"] == rng.choice(large)).to_numpy()
        slices.append((str(kind), members))
    return with_errors(versions, rows, here["concept"], slices, rng)


def subclass_trial(versions, count, rng):
    """Unaltered images, labelled with coarse classes. The objects of `count` finer classes fail."""
    rows = np.flatnonzero(versions.objects["kind"] == "clean")
    here = versions.objects.iloc[rows]
    table = here.groupby(["family", "concept"])["group"].agg(["nunique", "size"]).reset_index()
    share = table["size"] / table.groupby("family")["size"].transform("sum")
    table = table[(table["nunique"] >= FEWEST_GROUPS) & (share < 0.45)]
    picked = table.sample(frac=1, random_state=rng).drop_duplicates("family")["concept"][:count]
    slices = [("subclass", (here["concept"] == concept).to_numpy()) for concept in picked]
    return with_errors(versions, rows, here["family"], slices, rng)


def random_trial(versions, pattern, rng):
    """Errors that no slice explains, on a mix of clean and altered images."""
    trial = altered_trial(versions, 0, rng)
    cases = trial.cases
    if pattern == "by size and concept":
        return trial
    if pattern == "by group":
        failed = rng.random(len(cases)) < rng.beta(0.3, 0.7, len(cases))[cases.groups]
        return replace(trial, cases=replace(cases, failed=failed))
    # Forty groups, each saved five times. The copies of an object fail together.
    rows = np.repeat(np.flatnonzero(np.isin(cases.groups, rng.permutation(cases.groups.max())[:40])), 5)
    failed = (rng.random(len(cases)) < 0.3)[rows]
    concepts, groups = (pd.factorize(each[rows])[0] for each in (cases.concepts, cases.groups))
    vectors = [each[rows] + rng.normal(0, 0.003, each[rows].shape) for each in trial.vectors]
    return Trial(Cases(failed, concepts, cases.areas[rows], groups), vectors, trial.traits.iloc[rows], [])


def reduced(trial, with_traits, dimensions=64):
    """All layers side by side, less each concept's mean, by their principal components.

    The traits, if they are used, weigh as much as all layers.
    """
    points = np.nan_to_num(np.hstack(trial.vectors))
    if with_traits:
        traits = scale(trial.traits)
        points = np.hstack([points, traits * np.sqrt(points.var(0).sum() / traits.shape[1])])
    points = points - pd.DataFrame(points).groupby(trial.cases.concepts).transform("mean").to_numpy()
    return PCA(dimensions, svd_solver="randomized", iterated_power=2, random_state=0).fit_transform(points)


def k_means(points, count):
    """Every cluster, as its members and a score that is highest for the most typical."""
    model = KMeans(count, n_init=1, random_state=0).fit(points)
    distances = model.transform(points)
    return [(model.labels_ == cluster, -distances[:, cluster]) for cluster in range(count)]


def domino(points, failed, count=25, weight=10, steps=30):
    """A mixture of diagonal Gaussians that also models the errors, whose likelihood counts `weight` times.

    After Eyuboglu et al. (2022). Half of the components start on the errors, and half on the rest.
    """
    rng = np.random.default_rng(0)
    shares = (np.arange(count) % 2 == failed[:, None]) + 1e-3 * rng.random((len(points), count))
    shares *= rng.random(shares.shape)
    points = points.astype(float)
    for _ in range(steps):
        shares /= shares.sum(1, keepdims=True)
        sizes = shares.sum(0) + 1e-9
        means = shares.T @ points / sizes[:, None]
        variances = shares.T @ points**2 / sizes[:, None] - means**2 + 0.01 * points.var(0)
        rates = (failed @ shares + 0.5) / (sizes + 1)
        distances = points**2 @ (1 / variances).T - 2 * points @ (means / variances).T
        odds = np.log(sizes) - (distances + (means**2 / variances + np.log(variances)).sum(1)) / 2
        odds += weight * np.log(np.where(failed[:, None], rates, 1 - rates))
        shares = softmax(odds, axis=1)
    typical = odds - np.logaddexp.reduce(odds, axis=1, keepdims=True) + 1e-6 * odds
    return [(odds.argmax(1) == each, typical[:, each]) for each in range(count)]


def most_failing(found, cases, count=5):
    """The clusters with the most errors beyond concept and size, in standard deviations."""
    residuals, variances = cases.failed - cases.expected, cases.expected * (1 - cases.expected)
    excess = [residuals[members].sum() / np.sqrt(variances[members].sum() + 1) for members, _ in found]
    return [found[place] for place in np.argsort(excess)[::-1][:count]]


def scored(trial, found):
    """For each planted slice: the best precision@10 of a found one, its errors, and those left unexplained.

    A found slice explains an error of a planted one if it holds that error, and if at least half of its
    members lie in that planted slice.
    """
    for kind, planted in trial.slices:
        precision, explained = 0.0, np.zeros(len(planted), bool)
        for members, scores in found:
            rows = np.flatnonzero(members)
            precision = max(precision, planted[rows[np.argsort(-scores[rows])[:10]]].sum() / 10)
            if len(rows) and planted[rows].mean() >= 0.5:
                explained |= members
        errors = planted & trial.cases.failed
        yield {
            "kind": kind,
            "precision": precision,
            "errors": errors.sum(),
            "left": (errors & ~explained).sum(),
        }
