"""Two small encoders: a seeded CLIP, and one that truly knows colours."""

import json
import string

import numpy as np
import pytest
import torch
from PIL import Image, ImageColor

from conceptlens.naming.encoder import Encoder

COLOURS = ["red", "lime", "blue", "yellow", "cyan", "magenta", "white", "black", "orange", "purple"]


def save_clip(folder, seed):
    from transformers import CLIPConfig, CLIPImageProcessor, CLIPModel, CLIPTokenizer

    letters = string.ascii_lowercase
    tokens = [*letters, *(f"{each}</w>" for each in letters), "<|startoftext|>", "<|endoftext|>"]
    tower = {"hidden_size": 32, "intermediate_size": 48, "num_hidden_layers": 1, "num_attention_heads": 2}
    ends = {"bos_token_id": len(tokens) - 2, "eos_token_id": len(tokens) - 1}
    config = CLIPConfig(
        text_config={**tower, **ends, "vocab_size": len(tokens)},
        vision_config={**tower, "image_size": 32, "patch_size": 8},
        projection_dim=24,
    )
    torch.manual_seed(seed)
    CLIPModel(config).save_pretrained(folder)
    CLIPTokenizer(vocab={token: n for n, token in enumerate(tokens)}, merges=[]).save_pretrained(folder)
    CLIPImageProcessor(size={"shortest_edge": 32}, crop_size=32).save_pretrained(folder)
    assert json.loads((folder / "config.json").read_text())["model_type"] == "clip"
    return folder


@pytest.fixture(scope="session")
def clip(tmp_path_factory):
    return save_clip(tmp_path_factory.mktemp("clip"), 0)


@pytest.fixture
def retrained_clip(tmp_path):
    return save_clip(tmp_path / "retrained", 1)


@pytest.fixture(autouse=True)
def _empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("CONCEPTLENS_CACHE", str(tmp_path / "cache"))


class ColourTowers:
    """An image's embedding is the histogram of its pixels' nearest colours, and a word's is its colour."""

    device = torch.device("cpu")
    palette = np.array([ImageColor.getrgb(name) for name in COLOURS])

    def pixels(self, crop):
        return crop.read().resize((12, 12), Image.Resampling.NEAREST)

    def encode_images(self, images):
        pixels = np.array([np.asarray(image).reshape(-1, 1, 3) for image in images])
        nearest = np.linalg.norm(pixels - self.palette, axis=3).argmin(2)
        counts = np.eye(len(COLOURS))[nearest].sum(1)
        return counts / np.linalg.norm(counts, axis=1, keepdims=True)

    def encode_texts(self, texts):
        return np.eye(len(COLOURS))[[COLOURS.index(text.split()[-1]) for text in texts]]


@pytest.fixture
def colour_naming(clip, monkeypatch):
    """The options under which names are colours."""
    monkeypatch.setattr(Encoder, "towers", ColourTowers())
    return {"encoder": str(clip), "vocabulary": COLOURS}
