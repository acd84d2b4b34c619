"""The model's answer follows something that does not show the class, as an experiment has confirmed."""

from collections.abc import Iterator

from conceptlens.concepts.shortcuts.result import Shortcut, Shortcuts
from conceptlens.findings.finding import Experiment, Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.wording import counted


def rule(results: Results) -> Iterator[Statement]:
    if (found := results.shortcuts) is None:
        return
    for each in found.confirmed:
        yield Statement(
            found.sentence(each), " ".join(details(found, each)), Experiment(each), None, [each.concept]
        )


def details(found: Shortcuts, shortcut: Shortcut) -> Iterator[str]:
    have, total = shortcut.in_class
    yield (
        f"It is in {have:,} of the {counted(total, 'image')} of `{shortcut.concept}`, and in "
        f"{counted(len(shortcut.images) - have, 'other')}."
    )
    if (erased := shortcut.erased) and erased.edited < erased.control:
        yield (
            f"With it erased, the model gives the class to {erased.edited:.0%} of them; in the control, to "
            f"{erased.control:.0%}."
        )
    elif erased:
        yield "With it erased, the model is less sure of the class, though it gives it as often."
    command = f"`conceptlens repair STUDY --shortcut {shortcut.id}"
    if found.task == "classification":
        yield f"{command} -o FILE.safetensors` writes weights that do without it."
    else:
        yield f"{command} -o FOLDER` writes edited images to train on."


KIND = Kind(
    "shortcut", "predictions", rule, view="shortcuts", most=3, tone="bad", anchor="confirmed-shortcuts"
)
