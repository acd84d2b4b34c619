import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path

import pytest

# Ultralytics looks for the internet when it is imported.
os.environ["YOLO_OFFLINE"] = "true"


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    os.environ["CONCEPTLENS_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    folder = os.environ.get("CONCEPTLENS_TEST_DATA")
    if not folder:
        pytest.skip("CONCEPTLENS_TEST_DATA does not name a folder of real images")
    return Path(folder)


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


@pytest.fixture
def cli(capsys, monkeypatch):
    """Runs the command line in this process: `cli("metrics", study, "--json").json`."""
    from conceptlens.cli import main

    def run(*arguments):
        capsys.readouterr()
        monkeypatch.setattr(sys, "argv", ["conceptlens", *map(str, arguments)])
        with pytest.raises(SystemExit) as stop:
            main()
        return Outcome(stop.value.code or 0, *capsys.readouterr())

    return run
