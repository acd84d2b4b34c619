"""The tables of an evaluation that all tasks build in the same way."""

import numpy as np
import pandas as pd

from conceptlens.failures.evaluation import BOX, PREDICTED_BOX
from conceptlens.failures.truth import Truth

LABEL_COLUMNS = ["key", "image", "split", "group", "concept", "annotation_id", "area", *BOX]
OUTCOME_COLUMNS = ["outcome", "missed", "taken_for", "error", "score", "iou", "recall", *PREDICTED_BOX]


def object_table(truth: Truth, judged: pd.DataFrame) -> pd.DataFrame:
    """`judged` holds regions with `missed`, `taken_for` and those other outcome columns that apply."""
    judged = judged[~judged["crowd"] & ~judged["difficult"]].reset_index(drop=True)
    missed, confused = judged["missed"].to_numpy(bool), judged["taken_for"].notna().to_numpy()
    error = np.where(confused, "class", judged.get("error", "miss"))
    judged = judged.join(truth.images.set_index("image")[["split", "group"]], on="image")
    return judged.assign(
        outcome=np.select([confused, missed], ["confused", "missed"], "found"),
        error=pd.Series(error, dtype=object).where(missed, None),
    ).reindex(columns=[*LABEL_COLUMNS, *OUTCOME_COLUMNS])


def concept_table(values: pd.Series, objects: pd.DataFrame, false: pd.Series | None = None) -> pd.DataFrame:
    """`values` are by concept, and `false` holds the concept of each false detection."""
    counted = {
        "objects": objects["concept"],
        "found": objects.loc[objects["outcome"] == "found", "concept"],
        "confused": objects.loc[objects["outcome"] == "confused", "concept"],
        "false_detections": objects["concept"][:0] if false is None else false,
    }
    counts = {name: each.value_counts().reindex(values.index, fill_value=0) for name, each in counted.items()}
    table = pd.DataFrame({"value": values, **counts}).rename_axis("concept").reset_index()
    return table.sort_values(["value", "concept"], ignore_index=True)


def confusion_table(counts: pd.DataFrame) -> pd.DataFrame:
    """From lines of `concept`, `taken_for` (missing where it is no other class) and `count`."""
    table = counts.groupby(["concept", "taken_for"], as_index=False)["count"].sum()
    table["total"] = table["concept"].map(counts.groupby("concept")["count"].sum()).astype(int)
    return table.sort_values("count", ascending=False, kind="stable", ignore_index=True)
