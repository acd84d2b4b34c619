"""No accident and no mistake costs finished work, or passes off an old result as new."""

import errno
import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import tiny

import conceptlens as cl
from conceptlens.data.scenes import draw_scenes
from conceptlens.loce.fitting import shard_buffer
from conceptlens.loce.fitting.fitter import Fitter
from conceptlens.store import shards, writer


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.name != ".lock"}


@pytest.fixture
def study(clean, tmp_path):
    return Path(shutil.copytree(clean.path, tmp_path / "study"))


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"model": tiny.network(1)}, "weights"),
        ({"std": [0.3] * 3}, "preprocessing"),
        ({"size": (64, 64)}, "input size"),
        ({"layers": ["4"]}, "layers"),
        ({"recipe": "paper"}, "recipe"),
        ({"seed": 1}, "seed"),
        ({"per_image": True}, "a sample for each object"),
        ({"stretch": True}, "keep their shape"),
    ],
)
def test_other_settings_are_refused_and_change_nothing(labels, study, change, named):
    before = contents(study)
    with pytest.raises(cl.ConceptLensError, match=named):
        tiny.fit(labels, study, **change)
    assert contents(study) == before


def test_other_images_are_refused(study, tmp_path):
    before = contents(study)
    with pytest.raises(cl.ConceptLensError, match="other images"):
        tiny.fit(draw_scenes(tmp_path / "other", 3, seed=9).labels, study)
    assert contents(study) == before


@pytest.mark.parametrize("name", ["notes.txt", "manifest.json", ".git/config"])
def test_a_folder_that_is_no_study_is_not_touched(labels, tmp_path, cli, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("{}")
    for command in (["fit", tiny.MODEL, labels], ["demo"]):
        outcome = cli(*command, "-o", tmp_path)
        assert outcome.code == 2 and "not a study" in outcome.err
    assert [path.name for path in tmp_path.iterdir()] == [name.split("/")[0]]


def test_a_second_writer_is_turned_away(labels, study):
    with writer.locked(study), pytest.raises(cl.ConceptLensError, match="Another process"):
        tiny.fit(labels, study)


def fail_on_call(monkeypatch, owner, name, number, error):
    calls, original = [], getattr(owner, name)

    def failing(*arguments, **keywords):
        calls.append(1)
        if len(calls) >= number:
            raise error
        return original(*arguments, **keywords)

    monkeypatch.setattr(owner, name, failing)


def test_ctrl_c_keeps_every_finished_fit(labels, clean, tmp_path, cli, fitted):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("conceptlens.models.devices.batch_size", lambda *_: 4)
        fail_on_call(patch, Fitter, "fit", 4, KeyboardInterrupt())
        outcome = cli("fit", tiny.MODEL, labels, "-o", tmp_path / "study", *tiny.ARGUMENTS)
    assert outcome.code == 130 and "same command resumes" in outcome.err
    assert "has not finished" in cli("metrics", tmp_path / "study").err
    tiny.assert_same(tiny.fit(labels, tmp_path / "study"), clean)
    assert len(fitted) == 90


def test_a_full_disk_is_named_and_the_run_resumes(labels, clean, tmp_path, cli, fitted):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("conceptlens.models.devices.batch_size", lambda *_: 4)
        patch.setattr(shard_buffer, "MAX_SAMPLES", 12)
        fail_on_call(patch, shards.pq, "write_table", 3, OSError(errno.ENOSPC, "full"))
        outcome = cli("fit", tiny.MODEL, labels, "-o", tmp_path / "study", *tiny.ARGUMENTS)
    assert outcome.code == 2 and "disk is full" in outcome.err and "Traceback" not in outcome.err
    fitted.clear()
    tiny.assert_same(tiny.fit(labels, tmp_path / "study"), clean)
    assert len(fitted) == 90 - 24


KILLED = """
import itertools, os, sys, tiny
from conceptlens.models import devices
from conceptlens.loce.fitting import shard_buffer
shard_buffer.MAX_SAMPLES, devices.batch_size, sync = 24, lambda *_: 8, os.fsync
for moment in itertools.count(1):
    if (child := os.fork()) == 0:
        left = iter(range(moment, -99, -1))
        os.fsync = lambda file: sync(file) if next(left) > 1 else os.kill(os.getpid(), 9)
        tiny.fit(sys.argv[1], f"{sys.argv[2]}/{moment}")
        os._exit(0)
    print(code := os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
    if code != -9:
        break
"""


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_kill_during_any_write_resumes_to_the_same_study(labels, clean, tmp_path):
    environment = os.environ | {"PYTHONPATH": str(Path(tiny.__file__).parent), "OMP_NUM_THREADS": "1"}
    script = "import conceptlens.api.fit\n" + KILLED
    run = subprocess.run(
        [sys.executable, "-c", script, labels, tmp_path], env=environment, capture_output=True
    )
    *killed, last = map(int, run.stdout.split())
    assert len(killed) >= 9 and set(killed) == {-signal.SIGKILL} and last == 0, run.stderr.decode()
    for moment in range(1, len(killed) + 1):
        tiny.assert_same(tiny.fit(labels, tmp_path / str(moment)), clean)
        assert not [*(tmp_path / str(moment)).rglob("*.partial"), *(tmp_path / str(moment)).glob(".scratch")]


@pytest.mark.parametrize("damage", ["cut", "flipped", "deleted"])
@pytest.mark.parametrize("part", ["shards/*", "index/*samples*"])
def test_a_damaged_file_is_named_and_mended_by_a_refit(labels, clean, study, cli, part, damage):
    path = next(study.glob(part))
    data = bytearray(path.read_bytes())
    data[200:1200] = bytes(byte ^ 1 for byte in data[200:1200])
    path.unlink() if damage == "deleted" else path.write_bytes(data if damage == "flipped" else data[:99])
    outcome = cli("metrics", study)
    assert outcome.code == 2 and "conceptlens fit" in outcome.err
    tiny.assert_same(tiny.fit(labels, study), clean)


def test_damaged_statistics_are_never_used(labels, study):
    path = study / writer.STATISTICS
    path.write_bytes(path.read_bytes()[:-40] + bytes(40))
    next(study.glob("shards/*")).unlink()
    with pytest.raises(cl.ConceptLensError, match="safetensors is damaged"):
        tiny.fit(labels, study)


def test_a_newer_format_is_refused(labels, study, cli):
    manifest = json.loads((study / "manifest.json").read_text())
    (study / "manifest.json").write_text(json.dumps(manifest | {"format": 3, "layers": None}))
    for command in (["metrics", study], ["fit", tiny.MODEL, labels, "-o", study]):
        outcome = cli(*command)
        assert outcome.code == 2 and "Upgrade conceptlens" in outcome.err


def test_a_study_follows_its_images_to_a_new_place(labels, tmp_path, cli):
    tiny.fit(tiny.copy(labels, tmp_path / "old"), tmp_path / "study")
    (tmp_path / "old").rename(tmp_path / "new")
    study = (tmp_path / "study").rename(tmp_path / "moved")
    assert "relocate" in cli("robustness", study).err
    assert "does not hold" in cli("relocate", study, study).err
    assert cli("relocate", study, tmp_path / "new").code == 0
    assert cl.open_study(study).folder.image_path(0) == tmp_path / "new/images/scene-001.jpg"
