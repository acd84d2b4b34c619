"""The package as users get it."""

import subprocess
import sys
import zipfile
from pathlib import Path

import conceptlens as cl

ROOT = Path(__file__).parents[1]
HEAVY = """
import sys
from conceptlens.cli import main
try:
    main()
except SystemExit as stop:
    loaded = {"torch", "pandas", "transformers", "matplotlib"} & set(sys.modules)
    print(stop.code, *sorted(loaded), file=sys.stderr)
"""


def heavy_imports(*arguments):
    """The exit code, and the large libraries that the command loads."""
    run = subprocess.run([sys.executable, "-c", HEAVY, *map(str, arguments)], capture_output=True, text=True)
    return run.stderr.splitlines()[-1].split()


def test_help_imports_nothing_heavy():
    assert heavy_imports("--help") == heavy_imports("run", "--help") == ["0"]


def test_reading_a_study_imports_no_torch():
    assert heavy_imports("metrics", ROOT / "tests/store/format-1", "--by", "concept") == ["0", "pandas"]


def test_every_public_name_resolves():
    assert all(callable(getattr(cl, name)) for name in cl.__all__)


def test_the_wheel_holds_every_file_of_the_package(tmp_path):
    build = [sys.executable, "-m", "build", "--wheel", "--no-isolation", "-o", tmp_path, ROOT]
    subprocess.run(build, check=True, capture_output=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        packed = set(wheel.namelist())
    files = (path for path in (ROOT / "src").rglob("*") if path.is_file() and "__pycache__" not in path.parts)
    assert {path.relative_to(ROOT / "src").as_posix() for path in files} <= packed
