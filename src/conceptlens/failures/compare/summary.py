"""A comparison's headline: losses and gains, with their true counts."""

import numpy as np
import pandas as pd

from conceptlens.failures.compare.layers import LayerChanges
from conceptlens.wording import counted, joined, listing

NAMED = 3  # concepts


def of_predictions(table: pd.DataFrame, inside: LayerChanges) -> str:
    score = table.iloc[0]
    worse, better = (_among_predictions(table[table["verdict"] == each]) for each in ("worse", "better"))
    sentences = [
        _headline(worse, better) or "No regression.",
        f"The {score['measure']} goes from {score['a']:.3f} to {score['b']:.3f} "
        f"(a change of {score['low']:+.3f} to {score['high']:+.3f}), with {score['lost']:,} of "
        f"{counted(score['objects'], 'object')} lost and {score['gained']:,} gained.",
    ]
    if worse:
        lines = pd.concat([inside.layers, inside.concepts])
        changed = set(lines.loc[lines["verdict"] == "worse", "layer_b"])
        first = next((layer for layer in inside.layers["layer_b"] if layer in changed), None)
        sentences.append(
            f"The first layer that is worse is `{first}`."
            if first
            else "No compared layer is clearly worse, so the cause may lie later, as in the head."
        )
    return " ".join(sentences)


def of_layers(inside: LayerChanges) -> str:
    worse, better = (_among_layers(inside, each) for each in ("worse", "better"))
    return _headline(worse, better) or f"No regression on {counted(inside.samples, 'shared sample')}."


def worst_first(table: pd.DataFrame) -> pd.DataFrame:
    """The whole model's lines, then the worse, the better, the rest, and those too rare to test."""
    partial = table["concept"].notna() | table["slice"].notna()
    verdict = table["verdict"].map({"worse": 0, "better": 1}).fillna(2 + table["p_value"].isna())
    return table.iloc[np.lexsort((table["change"] * partial, verdict * partial, partial))]


def _headline(worse: list[str], better: list[str]) -> str | None:
    if worse:
        gains = f" It is better in {joined(better)}." if better else ""
        return f"B is worse than A in {joined(worse)}.{gains}"
    return f"No regression. B is better than A in {joined(better)}." if better else None


def _among_predictions(lines: pd.DataFrame) -> list[str]:
    whole = lines[lines["concept"].isna() & lines["slice"].isna()]
    parts = [f"its {measure}" for measure in whole["measure"]]
    if lines["concept"].notna().any():
        parts.append(_concepts(lines))
    if slices := lines["slice"].count():
        parts.append(counted(slices, "slice"))
    return parts


def _among_layers(inside: LayerChanges, verdict: str) -> list[str]:
    whole, concepts = (table[table["verdict"] == verdict] for table in (inside.layers, inside.concepts))
    parts = []
    for layer in inside.layers["layer_b"].unique():
        if (whole["layer_b"] == layer).any():
            parts.append(f"`{layer}`")
        elif len(lines := concepts[concepts["layer_b"] == layer]):
            parts.append(f"`{layer}` for {_concepts(lines)}")
    return parts


def _concepts(lines: pd.DataFrame) -> str:
    """Those that changed most are named."""
    names = lines.sort_values("change", key=abs, ascending=False)["concept"].dropna().unique().tolist()
    return f"{counted(len(names), 'concept')} ({listing(names, NAMED)})"
