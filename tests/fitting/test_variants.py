import numpy as np
import pytest
import tiny
import torch
from PIL import Image
from torch import nn

import conceptlens as cl


def one_concept(content):
    for annotation in content["annotations"]:
        annotation["category_id"] = 1
    content["annotations"][0]["iscrowd"] = 1


def test_the_object_is_the_sample_unless_per_image_or_the_papers_recipe_is_asked_for(labels, tmp_path):
    merged = tiny.copy(labels, tmp_path / "data", one_concept)
    single = tiny.fit(merged, tmp_path / "a")
    assert sorted(int(each) for (each,) in single.samples["annotation_ids"]) == list(range(2, 91))
    assert "crowd" in single.folder.data.notes[0]
    assert single.folder.samples["void"].isna().all()
    for name, options in {"b": {"per_image": True}, "c": {"recipe": "paper", "resolution": 20}}.items():
        whole = tiny.fit(merged, tmp_path / name, **options)
        assert [len(ids) for ids in whole.samples["annotation_ids"]] == [3] * 30


def test_an_objects_kin_count_for_nothing_in_its_iou_and_an_edit_keeps_its_id(labels, tmp_path):
    def kin(content):
        for annotation in content["annotations"]:
            annotation["category_id"] = 1

    def fewer(content):
        kin(content)
        del content["annotations"][0]

    before = tiny.fit(tiny.copy(labels, tmp_path / "data", kin), tmp_path / "a")
    assert before.folder.fits("2").iou.mean() >= tiny.fit(labels, tmp_path / "b").folder.fits("2").iou.mean()
    after = tiny.fit(tiny.copy(labels, tmp_path / "data", fewer), tmp_path / "a")
    assert set(after.samples["id"]) < set(before.samples["id"])
    assert len(set(after.folder.samples["key"]) - set(before.folder.samples["key"])) == 2


def test_combined_layers(labels, clean, tmp_path):
    joined = {
        way: tiny.fit(labels, tmp_path / way, combine=way, layers=["4", "2"]) for way in ("concat", "joint")
    }
    parts = np.hstack([clean.vectors("2"), clean.vectors("4")]) / 2**0.5
    assert joined["concat"].layers == joined["joint"].layers == ["2", "4", "2+4"]
    assert np.allclose(joined["concat"].vectors("2+4"), parts, atol=1e-5)
    cosines = (joined["joint"].vectors("2+4") * parts).sum(1)
    assert cosines.min() > 0.7 and cosines.mean() < 0.9999
    assert joined["joint"].folder.fits("2+4").iou.mean() > clean.folder.fits("4").iou.mean()
    assert len(joined["joint"].baselines("2+4")) == 6


class Leaning(nn.Module):
    """Sees red objects by themselves, and blue ones only in images whose corner is green."""

    def __init__(self):
        super().__init__()
        self.cells = nn.Identity()

    def forward(self, x):
        red, green, blue = nn.functional.avg_pool2d(x.clamp(min=0), 4).unbind(1)
        lawn = green[:, :1, :1].gt(0.5).float()
        return self.cells(torch.stack([red, blue * lawn, blue * (1 - lawn)], 1))


def test_context_scores_find_the_concept_that_depends_on_its_surroundings(tmp_path):
    def scene(number):
        concept = ["red", "blue", "red", "red"][number % 4]
        image, mask = (
            Image.new("RGB", (64, 64), "lime" if concept == "blue" else "black"),
            np.zeros((64, 64), bool),
        )
        image.paste(concept, (number + 8, 20, number + 24, 36))
        mask[20:36, number + 8 : number + 24] = True
        return image, {concept: mask}

    options = tiny.OPTIONS | {"size": 64, "layers": "cells", "backgrounds": 8}
    study = cl.fit(Leaning(), [scene(number) for number in range(32)], tmp_path / "study", **options)
    scores = study.context().set_index("concept")["context"]
    assert scores["blue"] > 0.2 and scores["red"] < 0.1


def test_a_pull_draws_vectors_to_their_concepts_gloce_and_says_so(labels, tmp_path):
    options = {"recipe": "paper", "layers": "4", "resolution": 32}
    free = tiny.fit(labels, tmp_path / "free", **options)
    pulled = tiny.fit(labels, tmp_path / "pulled", toward=free.path, start="global", pull=0.01, **options)
    gloces = free.gloces().means.loc[free.samples["concept"]].to_numpy()
    before, after = (np.nanmean(np.linalg.norm(each.vectors() - gloces, axis=1)) for each in (free, pulled))
    assert after < before / 2
    assert "labels have thus shaped" in pulled.folder.data.notes[-1]
    with pytest.raises(cl.ConceptLensError, match="`toward="):
        tiny.fit(labels, tmp_path / "none", pull=1, **options)
