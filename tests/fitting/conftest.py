import pytest
import tiny

from conceptlens.loce.fitting.fitter import Fitter


@pytest.fixture(scope="session")
def labels(tmp_path_factory):
    return tiny.scenes(tmp_path_factory.mktemp("scenes"))


@pytest.fixture(scope="session")
def clean(labels, tmp_path_factory):
    return tiny.fit(labels, tmp_path_factory.mktemp("clean") / "study")


@pytest.fixture
def fitted(monkeypatch):
    """The (image, concept) of every sample that is fitted during the test."""
    seen, fit = [], Fitter.fit

    def watched(self, jobs, *rest):
        result = fit(self, jobs, *rest)
        seen.extend((job.image.name, sample.concept) for job in jobs for sample in job.samples)
        return result

    monkeypatch.setattr(Fitter, "fit", watched)
    return seen
