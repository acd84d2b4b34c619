"""Images that are held out for testing, and of which the training split has a copy."""

from collections.abc import Iterator

import pandas as pd

from conceptlens.findings.finding import Kind, SamplePairs, Statement
from conceptlens.findings.results import Results
from conceptlens.wording import counted, listing

TRAINING = ("train", "trainval")


def rule(results: Results) -> Iterator[Statement]:
    images = results.folder.images[["image", "split"]].assign(copies=results.image_groups.copy_set)
    trained_on = images["split"].isin(TRAINING)
    held_out = images[images["split"].notna() & ~trained_on]
    originals = images[trained_on & (images["copies"] >= 0)].drop_duplicates("copies")
    leaked = held_out.merge(originals, on="copies", suffixes=("", "_in_training"))
    if leaked.empty:
        return
    verb = "has" if len(leaked) == 1 else "have"
    splits = listing(sorted(leaked["split"].unique()))
    text = f"{counted(len(leaked), 'image')} of {splits} {verb} a copy or near copy in the training split."
    detail = (
        f"That is {len(leaked) / len(held_out):.1%} of the held-out images, such as "
        f"`{leaked['image'].iat[0]}` and `{leaked['image_in_training'].iat[0]}`. A model that has seen the "
        "copy scores too well on them. Keep each set of copies on one side."
    )
    pairs = _largest_objects(results.folder.samples, leaked)
    rows = list(dict.fromkeys(row for pair in pairs for row in pair))
    yield Statement(text, detail, SamplePairs(pairs), rows=rows)


def _largest_objects(samples: pd.DataFrame, leaked: pd.DataFrame) -> list[list[int]]:
    """A sample of each image of a pair, to show it by."""
    largest = samples.groupby("image")["area"].idxmax()
    rows = leaked[["image", "image_in_training"]].apply(lambda names: names.map(largest))
    return rows.dropna().astype(int).to_numpy().tolist()


KIND = Kind("copies across splits", "labels", rule, view="about", tone="bad", anchor="groups")
