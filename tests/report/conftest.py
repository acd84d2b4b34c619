import pytest
from report.studies import planted

from conceptlens.outputs import PAGE, Output
from conceptlens.report.study import write_report


@pytest.fixture(scope="session")
def planted_study(tmp_path_factory):
    return planted(tmp_path_factory.mktemp("report") / "study")


@pytest.fixture(scope="session")
def planted_report(planted_study):
    folder, results = planted_study
    return write_report(results, Output(folder.path / "report.html", PAGE))
