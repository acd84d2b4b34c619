"""Labels that fit another concept better, beyond doubt."""

from collections import Counter
from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.results import Results
from conceptlens.wording import counted, joined


def rule(results: Results) -> Iterator[Statement]:
    table = results.suspects[results.best_layer]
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
    rows, captions = likely["row"].tolist(), (likely["concept"] + "\n→ " + likely["suggested"]).tolist()
    concepts = likely["concept"].unique().tolist()
    yield Statement(text, detail, Tiles(rows, captions), results.best_layer, concepts, rows)


KIND = Kind("suspect labels", "labels", rule, view="labels")
