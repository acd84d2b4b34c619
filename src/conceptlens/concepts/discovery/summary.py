"""Sums a discovery's per-image results into what is stored and shown."""

from dataclasses import asdict
from typing import Any

import numpy as np

from conceptlens.concepts.discovery.explain import Explanation
from conceptlens.concepts.discovery.search import Found
from conceptlens.store.discovery import ClassResult, Scores


def scores(result: Explanation) -> Scores:
    scale = result.scale
    return Scores(
        completeness=float(scale.terms(result.correct).sum()),
        interval=list(scale.interval(result.correct)),
        random_completeness=float(scale.terms(result.control_correct).sum()),
        accuracy=float(result.correct.mean()),
        model_accuracy=float(scale.model_correct.mean()),
        chance=scale.chance,
        agreement=float(result.agrees.mean()),
    )


def trials(found: Found) -> list[dict[str, Any]]:
    rows = enumerate(map(asdict, found.trials))
    return [{**row.pop("settings"), **row, "chosen": number == found.chosen} for number, row in rows]


def standard_errors(values: np.ndarray) -> list[float | None]:
    """Of each column's mean. The spread between images holds that between their permutations too."""
    if len(values) < 2:
        return [None] * values.shape[1]
    return (values.std(0, ddof=1) / np.sqrt(len(values))).tolist()


def classes(result: Explanation, labels: np.ndarray, names: dict[int, str]) -> list[ClassResult]:
    """Those with test images, the best explained first. `labels` are of all images."""
    terms, overall, found = result.scale.terms(result.correct), result.presence.mean(0), []
    for logit in np.unique(result.scale.labels).tolist():
        own = result.scale.labels == logit
        share = float(own.mean())
        found.append(
            ClassResult(
                name=names.get(logit, f"class {logit}"),
                logit=logit,
                test_images=int(own.sum()),
                model_accuracy=float(result.scale.model_correct[own].mean()),
                accuracy=float(result.correct[own].mean()),
                completeness=float(terms[own].sum()),
                quality=float(terms[own].sum() / share),
                shap=(share * result.values[own].mean(0)).tolist(),
                standard_error=standard_errors(share * result.values[own]),
                present=(result.presence[labels == logit].mean(0) > overall).tolist(),
            )
        )
    return sorted(found, key=lambda each: -each.accuracy)
