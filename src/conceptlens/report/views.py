"""The views of a study's report. Each is the template `templates/study/NAME.html`."""

from collections.abc import Callable
from dataclasses import dataclass

from conceptlens.findings.results import Results


@dataclass(frozen=True)
class View:
    name: str
    title: str
    chart: str | None = (
        None  # a script in `static/study/`, whose `drawChart` is called while the view is open
    )
    shown: Callable[[Results], bool] = lambda results: True


# In the order of their tabs.
VIEWS = (
    View("findings", "Findings"),
    View("errors", "Errors", shown=lambda results: results.judged is not None),
    View("weak_spots", "Weak spots", shown=lambda results: results.weak_spots is not None),
    View("shortcuts", "Shortcuts", shown=lambda results: results.shortcuts is not None),
    View("confusions", "Confusions", chart="matrix.js"),
    View("sub_concepts", "Sub-concepts"),
    View("labels", "Labels", chart="review.js"),
    View("outliers", "Outliers"),
    View("map", "Map", chart="map.js"),
    View("tree", "Tree", chart="tree.js"),
    View("concepts", "Concepts"),
    View("layers", "Layers", chart="curves.js"),
    View("about", "About"),
)
