"""Generated studies with known content, for the report's tests."""

from dataclasses import replace

import numpy as np
from made_up_slices import made_up_weak_spots
from synthetic import synthetic_study

from conceptlens.analysis.results import Name
from conceptlens.analysis.space import Spaces
from conceptlens.findings.results import gather

SCRIPT = "</script><script>alert(1)</script>"
LINK = '<a href="x">a</a><img src=x onerror=alert(1)>'
FORMULA = '=1+1,"x"'
DOLLARS = r"$\oops$ `é` &amp; 猫"
EACH = 30


def planted(path):
    """`car` has two sub-concepts, and SCRIPT and LINK lie on top of each other.

    Row 0 is a `car` labelled FORMULA, rows 1 and -2 are one region, and the last row's fit failed.
    """
    rng = np.random.default_rng(0)
    concepts = np.repeat([FORMULA, "car", "car", SCRIPT, LINK, DOLLARS], EACH).astype(object)
    directions = np.repeat(np.eye(16)[[0, 1, 2, 3, 3, 4]], EACH, axis=0)
    directions[EACH : 3 * EACH, 5] = 1
    directions[0] = directions[EACH]
    images = np.arange(len(concepts))
    images[-2] = 1
    boxes = np.tile([20, 10, 60, 50], (len(concepts), 1)) + images[:, None] % 40
    layers = {
        name: directions + noise * rng.normal(size=directions.shape)
        for name, noise in (("early", 0.6), ("<b>late</b>", 0.08))
    }
    status = ["ok"] * (len(concepts) - 1) + ["no overlap"]
    context = rng.uniform(0.1, 0.4, len(concepts))
    folder = synthetic_study(
        path, layers, concepts, images=images, boxes=boxes, status=status, context=context, pictures=200
    )
    folder.manifest.settings["backgrounds"] = 4
    results = gather(Spaces(folder))
    first, second = results.best.sub_concepts
    words = [("parked", 3.0), (LINK, 2.0)]
    first = replace(first, name=Name("parked", words, first.members[:-5:-1].tolist(), ["small: 1%"], True))
    best = replace(results.best, sub_concepts=[first, replace(second, name=Name(None))])
    spots = made_up_weak_spots(folder, first.members, LINK)
    return folder, replace(
        results, layers={**results.layers, best.layer: best}, weak_spots=spots, names_missing=None
    )


def scattered(path, concepts, **options):
    """One cloud for each concept."""
    rng = np.random.default_rng(0)
    labels = np.unique(concepts, return_inverse=True)[1]
    vectors = rng.normal(size=(labels.max() + 1, 16))[labels] + 0.5 * rng.normal(size=(len(labels), 16))
    folder = synthetic_study(path, vectors, concepts, **options)
    return folder, gather(Spaces(folder))
