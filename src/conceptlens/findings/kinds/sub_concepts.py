"""A layer splits a concept into parts."""

from collections.abc import Iterator

import numpy as np

from conceptlens.analysis.results import SubConcept
from conceptlens.findings.finding import Kind, Parts, Statement
from conceptlens.findings.results import Results
from conceptlens.stats.significance import ANSWER, ENOUGH, significant
from conceptlens.wording import joined


def rule(results: Results) -> Iterator[Statement]:
    tested = int((results.best.concepts["groups"] >= ENOUGH).sum())
    sure = [parts for parts in results.best.splits.values() if significant(parts[0].p_value, ANSWER, tested)]
    for parts in sorted(sure, key=lambda parts: (not any(map(_name, parts)), parts[0].p_value)):
        concept, names = parts[0].concept, [name for part in parts if (name := _name(part))]
        text = f"In `{results.best_layer}`, `{concept}` splits into {len(parts)} sub-concepts"
        if not names:
            text += "."
        elif len(names) == len(parts):
            text += f": {joined(names)}."
        else:
            text += f", among them {joined(names)}."
        detail = (
            f"They hold {joined([f'{len(part.members):,}' for part in parts])} samples, and come back after "
            f"resampling (stability {min(part.stability for part in parts):.2f} or more, of 1). "
            "A single cloud of the same shape splits this well with a probability "
            f"{_probability(parts[0].p_value)}. Test the model on each of them."
        )
        examples = np.column_stack([part.members[:3] for part in parts]).ravel().tolist()
        yield Statement(text, detail, Parts(parts), results.best_layer, [concept], examples)


def _name(part: SubConcept) -> str | None:
    return f"“{part.name.text}”" if part.name and part.name.text else None


def _probability(value: float) -> str:
    return "below 0.001" if value < 0.001 else f"of {value:.3f}"


KIND = Kind("sub-concepts", "layer", rule, view="sub_concepts", most=3, tone="good")
