"""MODEL strings and checkpoints."""

import argparse
import subprocess
import sys

import numpy as np
import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from tiny_models import noise, opened, small_cnn
from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.network import open_network

FACTORY = """
from torch import nn
from widths import WIDTH

print("building")

def build():
    return nn.Sequential(nn.Conv2d(3, WIDTH, 4, 4), nn.ReLU(), nn.Conv2d(WIDTH, 16, 2, 2))

def number():
    return 3
"""


@pytest.fixture
def factory(tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.chdir(tmp_path)
    (tmp_path / "widths.py").write_text("WIDTH = 16")
    (tmp_path / "net.py").write_text(FACTORY)
    return "net.py:build"


def prefixed(prefix, state):
    return {prefix + key: value for key, value in state.items()}


def fingerprint(model, **options):
    with opened(model, **options) as network:
        return network.fingerprint


SAVERS = {
    "plain": torch.save,
    "parallel": lambda state, path: torch.save(prefixed("module.", state), path),
    "compiled": lambda state, path: torch.save({"model": prefixed("_orig_mod.module.", state)}, path),
    "script": lambda state, path: torch.save(
        {
            "state_dict": state,
            "best": np.float64(0.9),
            "args": argparse.Namespace(out=path),
            "optimizer": {"state": {}},
        },
        path,
    ),
    "lightning": lambda state, path: torch.save(
        {"state_dict": prefixed("net.", state) | {"loss.weight": torch.ones(5)}, "epoch": 3}, path
    ),
    "legacy": lambda state, path: torch.save(state, path, _use_new_zipfile_serialization=False),
    "no counters": lambda state, path: torch.save(
        {key: each for key, each in state.items() if each.ndim}, path
    ),
    "safetensors": save_file,
}


@pytest.mark.parametrize("save", SAVERS.values(), ids=SAVERS)
def test_checkpoints_as_scripts_save_them(save, tmp_path):
    save(small_cnn(seed=1).state_dict(), tmp_path / "weights.bin")
    assert fingerprint(small_cnn(), weights=tmp_path / "weights.bin") == fingerprint(small_cnn(seed=1))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {key: each for key, each in state.items() if key != "3.bias"}, r"1 missing \(3.bias"),
        (lambda state: state | {"9.weight": torch.ones(1)}, "not in the model"),
        (lambda state: state | {"3.bias": torch.ones(1)}, "another shape"),
        (lambda state: prefixed("student.", state) | prefixed("teacher.", state), "several models"),
        (lambda state: {"student": state, "teacher": state}, "where the weights are"),
        (lambda state: small_cnn(), "could run code"),
        (lambda state: [1, 2], "where the weights are"),
    ],
)
def test_a_checkpoint_that_does_not_fit_is_an_error(change, message, tmp_path):
    torch.save(change(small_cnn().state_dict()), tmp_path / "weights.pt")
    with pytest.raises(ConceptLensError, match=message):
        fingerprint(small_cnn(), weights=tmp_path / "weights.pt")


@pytest.mark.parametrize("save", [torch.save, save_file])
@pytest.mark.parametrize("length", [0, 5, 2000])
def test_a_checkpoint_that_is_cut_short(save, length, tmp_path):
    path = tmp_path / "weights.pt"
    save(small_cnn().state_dict(), path)
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(ConceptLensError, match=r"weights\.pt"):
        fingerprint(small_cnn(), weights=path)


def test_weights_count_by_content_and_not_by_file_name(factory, tmp_path):
    prints = []
    for seed, name in [(0, "best.pt"), (1, "best.pt"), (1, "copy.pt")]:
        torch.manual_seed(seed)
        torch.save(nn.Sequential(nn.Conv2d(3, 16, 4), nn.ReLU(), nn.Conv2d(16, 16, 2)).state_dict(), name)
        prints.append(fingerprint(factory, weights=name))
    assert prints[0] != prints[1] == prints[2]
    with opened(factory, weights="copy.pt") as network:
        assert (network.source, network.options["weights"]) == (
            f"{tmp_path}/{factory}",
            f"{tmp_path}/copy.pt",
        )


def test_random_weights_from_a_factory_are_said_and_repeat(factory, capsys):
    assert fingerprint(factory) == fingerprint(factory)
    assert "4 of the model's weight tensors are random" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("name", "build"),
    [
        ("timm:resnet10t", lambda: timm.create_model("resnet10t", num_classes=7, in_chans=1)),
        ("torchvision:mobilenet_v3_small", lambda: torchvision.models.mobilenet_v3_small(num_classes=7)),
    ],
)
def test_a_fine_tuned_checkpoint_brings_its_classes(name, build, tmp_path):
    model = build()
    torch.save(model.state_dict(), tmp_path / "tuned.pt")
    with opened(name, weights=tmp_path / "tuned.pt") as loaded, opened(model) as given:
        assert loaded.class_names is None
        assert loaded.logits(noise(1)).shape == (1, 7)
        assert loaded.fingerprint == given.fingerprint


def test_a_fine_tuned_transformers_model(tmp_path):
    from transformers import ViTConfig, ViTForImageClassification, ViTImageProcessor

    def build(labels):
        sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
        return ViTForImageClassification(ViTConfig(image_size=32, num_labels=labels, **sizes)).eval()

    processor, tuned = ViTImageProcessor(size=32, image_mean=[0.1, 0.2, 0.3]), build(3)
    build(5).save_pretrained(tmp_path / "base")
    processor.save_pretrained(tmp_path / "base")
    tuned.save_pretrained(tmp_path / "tuned")
    images = noise(2, (32, 32))
    with open_network(
        f"hf:{tmp_path}/base", weights=tmp_path / "tuned/model.safetensors", device="cpu"
    ) as network:
        torch.testing.assert_close(
            network.logits(images), tuned(**processor(images, return_tensors="pt")).logits
        )
    torch.save(dict(list(tuned.state_dict().items())[1:]), tmp_path / "part.pt")
    with pytest.raises(ConceptLensError, match="lacks 1 weights"):
        fingerprint(f"hf:{tmp_path}/base", weights=tmp_path / "part.pt")


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ("resnet18", "timm:NAME"),
        ("timm:resnet1", "nearest.*resnet18"),
        ("timm:resnet18.a9_in1k", "Choose from: resnet18.a1"),
        ("timm:resnet50_mlp", "no pretrained weights.*--weights"),
        ("torchvision:resnet1", "nearest.*resnet18"),
        ("torchvision:resnet18.V9", "IMAGENET1K_V1"),
        ("ultralytics:absent.pt", "not a file"),
        ("ultralytics:yolov8n.yaml", "holds no weights"),
        ("absent.py:build", "does not name a Python file"),
        ("net.py:biuld", "build"),
        ("net.py:number", "returned int"),
    ],
)
def test_a_model_that_cannot_be_had(model, message, factory):
    with pytest.raises(ConceptLensError, match=message):
        fingerprint(model)


@pytest.mark.parametrize(
    ("model", "fetch"),
    [
        ("torchvision:squeezenet1_1", "torchvision.models._api.load_state_dict_from_url"),
        ("timm:test_resnet", "timm.models._builder.load_state_dict_from_hf"),
        ("hf:some/model", "transformers.AutoConfig.from_pretrained"),
    ],
)
def test_a_failed_download_is_one_message(model, fetch, monkeypatch):
    def fail(*_, **__):
        raise OSError("no route\nand a long story")

    monkeypatch.setattr(fetch, fail)
    with pytest.raises(
        ConceptLensError, match=r"^Cannot .*\(OSError: no route\)\. Check the .*connection.*$"
    ):
        fingerprint(model)


def test_a_timm_model_does_not_import_transformers():
    script = """
import sys
from conceptlens.models.network import open_network
with open_network("timm:test_resnet", untrained=True, size=32):
    sys.exit("transformers" in sys.modules)
"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_the_layers_command(factory, cli):
    rows = cli("layers", factory, "--size", "32x48", "--json").json
    assert rows[0] == {
        "name": "0",
        "channels": 16,
        "height": 8,
        "width": 12,
        "module": "Conv2d",
        "default": True,
    }
    assert "At 480x640. Default: --layers 0,1,2" in cli("layers", factory).out
    refused = cli("layers", factory, "--layout", "BCHW")
    assert refused.code == 2 and "LAYER=LAYOUT" in refused.err
