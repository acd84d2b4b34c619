import shutil

import pytest
import tiny

import conceptlens as cl


@pytest.fixture(scope="session")
def _fitted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("api")
    return tiny.fit(tiny.scenes(folder / "data", 24), folder / "study")


@pytest.fixture
def study(_fitted, tmp_path):
    """A study of the test's own. Its labels and images are shared, so they must stay as they are."""
    return cl.open_study(shutil.copytree(_fitted.path, tmp_path / "study"))


@pytest.fixture
def labels(tmp_path):
    return tiny.scenes(tmp_path / "data", 12)
