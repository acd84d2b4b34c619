"""Checkpoints that hold more than weights, and files that are none."""

import collections
import enum
import functools
import os
import pickle
import random
import sys
import zipfile
from contextlib import suppress
from pathlib import PureWindowsPath
from types import ModuleType

import numpy as np
import pytest
import torch
from tiny_models import small_cnn
from torch import nn
from torch.optim.swa_utils import AveragedModel

from conceptlens.errors import ConceptLensError
from conceptlens.models import loading
from conceptlens.models.loading import unpickling

TRAINED, OTHER = small_cnn(seed=1).state_dict(), small_cnn(seed=2).state_dict()


def assert_loads(path, wanted=TRAINED):
    loading.load_weights(path, model := small_cnn())
    torch.testing.assert_close(model.state_dict(), wanted, rtol=0, atol=0)


def under(prefix, state):
    return {f"{prefix}.{key}": value for key, value in state.items()}


@pytest.fixture
def uninstalled(monkeypatch):
    """Makes classes of a package that can be imported only until `forget` is called."""

    def make(path, base=object, **members):
        module, _, name = path.rpartition(".")
        for package in {module, module.partition(".")[0]} - sys.modules.keys():
            monkeypatch.setitem(sys.modules, package, ModuleType(package))
        kind = type(name, (base,), {"__module__": module, **members})
        monkeypatch.setattr(sys.modules[module], name, kind, raising=False)
        return kind

    make.forget = monkeypatch.undo
    return make


class Stage(enum.Enum):
    FIT = 1


class History:
    """Like mmengine's, it saves its own functions."""

    def mean(self):
        pass

    def __getstate__(self):
        return {"values": np.arange(3.0), "statistics": {"mean": History.mean, "bound": self.mean}}


def optimiser_state():
    model = small_cnn()
    optimiser = torch.optim.Adam(model.parameters())
    sum(each.sum() for each in model.parameters()).backward()
    optimiser.step()
    return optimiser


@pytest.mark.parametrize(
    "options", [{}, {"pickle_protocol": 5}, {"_use_new_zipfile_serialization": False}], ids=str
)
def test_whatever_lies_beside_the_weights_is_passed_over(tmp_path, uninstalled, options):
    config = uninstalled("settings.nodes.Config", dict)(rate=0.1, weights={"loss": torch.ones(3)})
    config.frozen = True
    beside = {
        "config": config,
        "steps": uninstalled("settings.nodes.Steps", list)([1, 2]),
        "tags": uninstalled("settings.nodes.Tags", set)({"a"}),
        "paths": [PureWindowsPath("C:/runs"), uninstalled("paths._local.PosixPath", str)("/runs")],
        "names": [np.array(["cat", "dog"]), np.array(["cat", None], object), np.str_("cat")],
        "by_stage": {Stage.FIT: collections.deque([0.5]), 2: collections.defaultdict(list, a=[1])},
        "message_hub": {"loss": History()},
        "schedule": functools.partial(max, 1),
        "terminal": os.terminal_size((80, 24)),
        "optimizer": optimiser_state(),
        "criterion": nn.CrossEntropyLoss(torch.ones(3)),
        "on": (torch.device("cpu"), torch.bfloat16, torch.Size([2]), torch.eye(2).to_sparse(), torch.ones(0)),
    }
    torch.save({**beside, "state_dict": under("model", TRAINED)}, tmp_path / "last.ckpt", **options)
    uninstalled.forget()
    assert_loads(tmp_path / "last.ckpt")
    assert "settings" not in sys.modules


@pytest.mark.parametrize("as_archive", [True, False])
def test_tensors_are_read_as_torch_reads_them(tmp_path, as_archive):
    whole, marked = torch.randn(4, 6), torch.randn(3)
    marked.note = "an attribute"
    kinds = (torch.half, torch.bfloat16, torch.double, torch.int8, torch.long, torch.bool)
    tensors = {
        "views": [whole, whole[1:, ::2].T, whole[2, 3]],
        "channels last": torch.randn(2, 3, 4, 5).to(memory_format=torch.channels_last),
        "kinds": [(whole * 9).to(kind) for kind in kinds],
        "wrapped": [nn.Parameter(whole), marked, torch.ones(0, 2)],
    }
    torch.save(tensors, tmp_path / "a.pt", _use_new_zipfile_serialization=as_archive)
    torch.testing.assert_close(unpickling.load(tmp_path / "a.pt"), tensors, rtol=0, atol=0)


@pytest.mark.parametrize("as_archive", [True, False])
def test_no_function_that_a_file_names_is_called(tmp_path, as_archive):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "made"),)

    content = {"model": TRAINED, "extra": MakesFolder()}
    torch.save(content, tmp_path / "a.pt", _use_new_zipfile_serialization=as_archive)
    assert_loads(tmp_path / "a.pt")
    (tmp_path / "b.pkl").write_bytes(pickle.dumps(MakesFolder()))
    with pytest.raises(ConceptLensError, match=r"not written by torch\.save"):
        assert_loads(tmp_path / "b.pkl")
    assert not (tmp_path / "made").exists()


LAYOUTS = {
    "averaged model": lambda: AveragedModel(small_cnn(seed=1)).state_dict(),
    "nested average": lambda: {"ema": {"module": TRAINED, "updates": 900}},
    "average and optimiser": lambda: {"model_ema": TRAINED, "opt": optimiser_state().state_dict()},
    "nested twice": lambda: {"state": {"model": under("module", TRAINED), "step": torch.tensor(3)}},
    "beside its average": lambda: {"model": TRAINED, "ema": {"module": OTHER}},
    "flat beside its average": lambda: under("net", TRAINED) | under("ema_net", OTHER),
    "average inside": lambda: TRAINED | under("ema.module", OTHER),
    "averages as buffers": lambda: TRAINED | {"ema_0_weight": OTHER["0.weight"]},
    "one of two fits": lambda: {"critic": {"0.bias": torch.ones(1)}, "generator": TRAINED},
    "in a tuple": lambda: (TRAINED, optimiser_state().state_dict(), 7),
    "beside a pickled model": lambda: {"model": small_cnn(), "state_dict": TRAINED},
    "beside a score": lambda: {"best": torch.tensor(0.9), "classifier": TRAINED},
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_weights_are_found(tmp_path, layout):
    torch.save(LAYOUTS[layout](), tmp_path / "a.pt")
    assert_loads(tmp_path / "a.pt")


def test_another_entry_is_offered_and_can_be_chosen(tmp_path, capsys):
    torch.save({"model": TRAINED, "ema": {"module": OTHER}}, tmp_path / "a.pt")
    assert_loads(tmp_path / "a.pt")
    assert "--weights a.pt:ema" in capsys.readouterr().err
    assert_loads(tmp_path / "a.pt:ema", OTHER)
    with pytest.raises(ConceptLensError, match=r"'emma'\. Choose from: model, ema"):
        assert_loads(tmp_path / "a.pt:emma")
    torch.save({"state_dict": under("student", TRAINED) | under("teacher", OTHER)}, tmp_path / "b.pt")
    with pytest.raises(ConceptLensError, match="--weights FILE:student"):
        assert_loads(tmp_path / "b.pt")
    assert_loads(tmp_path / "b.pt:teacher", OTHER)


def zipped(path, *names):
    with zipfile.ZipFile(path, "w") as archive:
        for name in names:
            archive.writestr(name, "")


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: path.mkdir(), "is a folder"),
        (lambda path: path.write_text("version https://git-lfs.github.com/spec/v1"), "git lfs pull"),
        (lambda path: path.write_text("<!DOCTYPE html><html>"), "web page"),
        (lambda path: path.write_text('{\n "metadata": {}}'), "JSON file"),
        (lambda path: path.write_bytes(b"\x08\x07\x12\x07pytorch"), "ONNX"),
        (lambda path: zipped(path, "m/data.pkl", "m/constants.pkl"), "TorchScript"),
        (lambda path: zipped(path, "runs/best.pt"), "Unpack it"),
        (lambda path: torch.save({"model": small_cnn()}, path), r"whole pickled model \(torch.*Sequential"),
        (lambda path: torch.save({"epoch": 3, "best": torch.ones(1)}, path), r"holds \['epoch', 'best'\]"),
        (lambda path: torch.save(TRAINED | {"0.lora_A": torch.ones(1)}, path), "LoRA"),
        (lambda path: torch.save(TRAINED | {"0.zero_point": torch.ones(1)}, path), "quantised"),
        (lambda path: torch.save(TRAINED | {"0.weight": TRAINED["0.weight"][:, :1]}, path), "1 input chan"),
    ],
)
def test_the_message_names_the_cause(tmp_path, write, message):
    write(tmp_path / "a.pt")
    with pytest.raises(ConceptLensError, match=message):
        assert_loads(tmp_path / "a.pt")


def test_a_damaged_checkpoint_gives_a_message_or_the_right_weights(tmp_path):
    torch.save({"stage": Stage.FIT, "model": TRAINED}, path := tmp_path / "a.pt")
    content, rng = path.read_bytes(), random.Random(0)
    for _ in range(60):
        changed = bytearray(content)
        changed[rng.randrange(len(content))] ^= 1 + rng.randrange(255)
        path.write_bytes(changed)
        with suppress(ConceptLensError):
            assert_loads(path)
