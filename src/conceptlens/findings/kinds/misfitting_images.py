"""Images whose labels are all shifted, or belong to another image."""

from collections.abc import Iterator

from conceptlens.findings.finding import Kind, Statement
from conceptlens.findings.results import Results
from conceptlens.findings.suspects import about_labels
from conceptlens.wording import counted, listing

CAUSES = {
    "shifted image": ("are shifted", "Look for a crop or padding that the labels did not follow."),
    "other image": ("fit nothing there", "They may be another image's: check the files' names and ids."),
}


def rule(results: Results) -> Iterator[Statement]:
    for cause, (fault, advice) in CAUSES.items():
        if found := [each for each in results.label_check.items if each.likely and each.cause == cause]:
            text = f"The labels of {counted(len(found), 'image')} {fault}."
            yield about_labels(
                results, found, text, f"See {listing([each.image for each in found])}. {advice}"
            )


KIND = Kind("misfitting images", "labels", rule, view="labels", anchor="image", most=2)
