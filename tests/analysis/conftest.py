import numpy as np
import pytest
from synthetic import synthetic_study

from conceptlens.api.study import Study


@pytest.fixture(scope="session")
def planted(tmp_path_factory):
    """Cars are trucks, dogs have two kinds, rows 100 and 130 are mislabelled, and row 170 is an outlier.

    The later layer is noisier, the last row's fit failed, and rows 0 and 40 mark one region.
    """
    rng = np.random.default_rng(0)
    centres, kinds = rng.standard_normal((7, 64)), np.repeat(range(7), 40)
    centres[1] = centres[0]
    vectors = centres[kinds] + rng.standard_normal((280, 64))
    vectors[170] = centres[4] + 4 * rng.standard_normal(64)
    concepts = np.array(["car", "truck", "cat", "bird", "boat", "dog", "dog"])[kinds]
    concepts[[100, 130]] = "dog"
    images = np.arange(280)
    images[40] = 0
    return Study(
        synthetic_study(
            tmp_path_factory.mktemp("planted"),
            {"early": vectors, "late": vectors + 2 * rng.standard_normal(vectors.shape)},
            concepts,
            images=images,
            boxes=np.tile([10, 10, 50, 60], (280, 1)),
            status=["ok"] * 279 + ["no overlap"],
            supercategories={"car": "vehicle", "truck": "vehicle", "cat": "animal", "dog": "animal"},
        ).path
    )


@pytest.fixture
def make(tmp_path):
    """`make(vectors, concepts, ...)` writes and opens a study."""
    numbers = iter(range(1000))

    def study(vectors, concepts, **options):
        path = tmp_path / str(next(numbers))
        return Study(synthetic_study(path, vectors, concepts, **{"pictures": 1, **options}).path)

    return study
