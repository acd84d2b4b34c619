"""The model takes one concept for another."""

from collections.abc import Iterator

from conceptlens.failures.summary import confused_objects, real_confusions, sample_rows
from conceptlens.failures.wording import TASKS, share_text
from conceptlens.findings.finding import Kind, Statement, Tiles
from conceptlens.findings.results import Results
from conceptlens.wording import counted, joined

ADVICE = "Check the labels of both, and add examples that tell them apart."


def rule(results: Results) -> Iterator[Statement]:
    if (evaluation := results.evaluation) is None:
        return
    unit, counts = TASKS[evaluation.task].unit, evaluation.confusions.set_index(["concept", "taken_for"])
    said = set()
    for concept, other, count, total in real_confusions(evaluation).itertuples(index=False):
        if (other, concept) in said:  # that statement gives this direction too
            continue
        said.add((concept, other))
        objects = confused_objects(evaluation, concept, other)
        if evaluation.task == "segmentation":
            text = f"The model takes {share_text(count, total)} of the `{concept}` pixels for `{other}`."
            detail = f"They lie in {counted(objects['image'].nunique(), 'image')}. "
        else:
            text = f"The model takes {count:,} of {total:,} `{concept}` {unit}s for `{other}`."
            detail = f"That is {share_text(count, total)}. "
            if evaluation.splits:
                totals = evaluation.objects.loc[
                    evaluation.objects["concept"] == concept, "split"
                ].value_counts()
                by_split = [
                    f"{number:,} of {totals[name]:,} in `{name}`"
                    for name, number in objects["split"].value_counts().items()
                ]
                detail += f"By split, that is {joined(by_split)}. "
        if (other, concept) in counts.index:
            back, of = counts.loc[other, concept]
            reverse = share_text(back, of) if evaluation.task == "segmentation" else f"{back:,} of {of:,}"
            detail += f"The other way round, it is {reverse}. "
        elif other in results.concepts:
            detail += "It never errs the other way round. "
        rows = sample_rows(objects)
        advice = ADVICE if other in results.concepts else f"No label is `{other}`: see whether these are."
        yield Statement(text, detail + advice, Tiles(rows), concepts=[concept, other], rows=rows)


KIND = Kind("model confusion", "predictions", rule, view="errors", anchor="taken-for", most=3, tone="bad")
