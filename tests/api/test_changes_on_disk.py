"""A study whose labels, index or caches change behind it."""

import json

import numpy as np
import pytest
import tiny

import conceptlens as cl
from conceptlens.naming.cache import EmbeddingCache
from conceptlens.report import comparison


def relabel_first(labels):
    content = json.loads(labels.read_text())
    content["annotations"][0]["category_id"] = 8
    content["categories"].append({"id": 8, "name": "pear"})
    labels.write_text(json.dumps(content))


def test_an_open_study_outlives_a_refit_and_ids_stay(labels, tmp_path):
    before = tiny.fit(labels, tmp_path / "study")
    relabel_first(labels)
    after = tiny.fit(labels, tmp_path / "study")
    assert len(before.folder.regions) == len(after.folder.regions)
    assert before.report(names=False).exists()
    assert len(set(before.samples["id"]) - set(after.samples["id"])) == 1


def test_a_report_says_that_the_labels_were_edited(labels, tmp_path, cli):
    study = tiny.fit(labels, tmp_path / "study")
    labels.write_text(labels.read_text() + "\n")
    assert not cl.open_study(study.path).results().warnings
    relabel_first(labels)
    outcome = cli("report", study.path, "--no-names")
    for text in (outcome.err, (study.path / "report.html").read_text("utf-8")):
        assert "labels have changed since the fit, in 1 image" in text
    assert not tiny.fit(labels, study.path).results().warnings


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "header", "other arrays", "one array"])
def test_a_damaged_cache_is_made_again(study, damage):
    expected = study.metrics()
    for path in study.path.glob("cache/*.npz"):
        content = bytearray(path.read_bytes())
        content[len(content) // 2 if damage == "flipped" else 8] ^= 0x5A
        path.write_bytes({"empty": b"", "cut": content[:200]}.get(damage, content))
        if "array" in damage:
            with path.open("wb") as file:
                (np.savez if damage == "other arrays" else np.save)(file, np.ones(3))
    assert cl.open_study(study.path).metrics().equals(expected)


def test_a_damaged_cache_of_embeddings_is_made_again():
    cache = EmbeddingCache("damaged")
    cache.path.write_bytes(b"no database" * 100)
    assert cache.read(["a"]) == {}
    cache.write({"a": np.ones(2)})
    assert cache.read(["a"])["a"].tolist() == [1, 1]


def test_compare_gives_its_verdict_where_it_cannot_write(study, cli, monkeypatch):
    def refuse(*_, **__):
        raise PermissionError(13, "Permission denied")

    monkeypatch.setattr(comparison, "write_page", refuse)
    outcome = cli("compare", study.path, study.path, "--json")
    assert outcome.json["regressed"] is False and "No page was written" in outcome.err
