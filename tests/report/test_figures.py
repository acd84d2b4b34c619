from io import StringIO

import matplotlib
import numpy as np
import pytest
from report.studies import DOLLARS, LINK, SCRIPT, scattered

from conceptlens.errors import ConceptLensError
from conceptlens.report.figures import FIGURES, draw
from conceptlens.report.palette import colour, marker

pytestmark = pytest.mark.filterwarnings("ignore:Glyph")


def drawn(name, _, results, **options):
    return draw(name, results, options)


def svg(figure):
    with matplotlib.rc_context({"svg.fonttype": "none"}):
        figure.savefig(text := StringIO(), format="svg")
    return text.getvalue()


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("projections", {"rows": [170]}),
        ("retrieval", {"rows": [170], "top": 2}),
        ("outliers", {"concepts": DOLLARS, "top": 2}),
        ("loce_map", {}),
        ("dendrogram", {}),
        ("heat_map", {"measure": "separation"}),
    ],
)
def test_dollar_signs_stay_text(planted_study, name, options):
    assert r">$\oops$ " in svg(drawn(name, *planted_study, **options))


def test_the_figures_show_the_results(planted_study):
    results = planted_study[1]
    cells = drawn("heat_map", *planted_study, concepts=[SCRIPT, LINK]).axes[0].images[0].get_array()
    assert cells[0, 1] == results.best.overlap_matrix[tuple(map(results.concepts.index, (SCRIPT, LINK)))]

    lines = drawn("precision_curves", *planted_study).axes[0].lines
    assert np.allclose(lines[0].get_ydata(), results.layers["early"].curves["precision"])

    panels = drawn("loce_map", *planted_study).axes
    assert len(panels[2].patches) == results.best.ellipses["concept"].isna().sum() > 0

    found = drawn("retrieval", *planted_study, rows=[0], top=2).axes
    assert [axes.get_xlabel() for axes in found[1:]] == ["car", "car"]


def test_one_sample_gives_a_figure_or_a_reason(tmp_path):
    study = scattered(tmp_path, ["cat"])
    for name in FIGURES.keys() - {"dendrogram"}:
        assert drawn(name, *study).axes
    with pytest.raises(ConceptLensError, match="fewer than two"):
        drawn("dendrogram", *study)


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("map", {}, "Unknown figure"),
        ("loce_map", {"layer": "lat"}, "Unknown layer"),
        ("outliers", {"concepts": ["cars"]}, "Unknown concept"),
        ("heat_map", {"measure": "iou"}, "Unknown measure"),
        ("projections", {"rows": [-1]}, "from 0 to 179"),
        ("retrieval", {"top": 0}, "1 or more"),
    ],
)
def test_mistakes_are_named(planted_study, name, options, message):
    with pytest.raises(ConceptLensError, match=message):
        drawn(name, *planted_study, **options)


def test_eighty_concepts_look_different():
    assert len({(colour(number), marker(number)) for number in range(80)}) == 80
