import shutil

import numpy as np
import pytest
import synthetic
from PIL import Image
from scipy.stats import mannwhitneyu

import conceptlens as cl
from conceptlens.analysis.space import Spaces
from conceptlens.data.images import file_digest
from conceptlens.errors import ConceptLensError
from conceptlens.findings.results import gather
from conceptlens.naming.encoder import Encoder
from conceptlens.naming.traits import Traits

# Concept, the direction of its LoCEs, colour and side. Cyan and blue are one hue to the measured traits.
GROUPS = [
    ("car", 0, "cyan", 50),
    ("car", 1, "blue", 50),
    ("bird", 2, "purple", 14),
    ("bird", 3, "purple", 60),
    ("crate", 4, "yellow", 50),
    ("parcel", 4, "yellow", 50),
    ("tree", 5, "lime", 50),
    ("boat", 6, "#202020", 50),
    ("boat", 7, "white", 50),
]
EACH = 24


@pytest.fixture
def folder(tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    concepts, directions, colours, sides = (np.repeat(column, EACH) for column in zip(*GROUPS, strict=True))
    corners = rng.integers(2, 30, (len(sides), 2))
    boxes = np.hstack([corners, corners + sides[:, None]])

    def draw(images, *_):
        images.mkdir()
        for row, (box, colour) in enumerate(zip(boxes.tolist(), colours, strict=True)):
            picture = Image.new("RGB", (synthetic.WIDTH, synthetic.HEIGHT), (row // 8, row % 8, 0))
            picture.paste("navy" if colour == "blue" and row % 2 else str(colour), tuple(box))
            picture.save(images / f"{row}.png")
        return [(f"{row}.png", file_digest(images / f"{row}.png")) for row in range(len(boxes))]

    monkeypatch.setattr(synthetic, "_draw", draw)
    vectors = np.eye(16)[directions] + rng.normal(0, 0.05, (len(sides), 16))
    return synthetic.synthetic_study(tmp_path / "study", vectors, concepts, boxes=boxes, pictures=len(sides))


def named(folder, **options):
    """The results, and the names by the number of the planted group."""
    results = gather(Spaces(folder), {"names": True, **options})
    return results, {int(each.members[0]) // EACH: each.name for each in results.best.sub_concepts}


def test_names_are_words_or_traits_whichever_explains_more(folder, colour_naming):
    results, names = named(folder, **colour_naming)
    assert [names[group].text for group in (7, 8)] == ["dark", "bright"]
    assert names[7].traits[0] == "dark: brightness 13%, against 100%"
    assert list(results.best.explained_splits["size"]) == ["bird"]
    assert [(names[group].words[0][0], names[group].reliable) for group in (0, 1)] == [
        ("cyan", True),
        ("blue", True),
    ]
    assert set(names[0].crops) <= set(range(EACH))
    (confusion,) = results.best.confusions
    assert confusion.name.text == "yellow"
    assert results.names_missing is None


def test_a_second_naming_needs_neither_the_encoder_nor_the_images(folder, colour_naming, monkeypatch):
    first = named(folder, **colour_naming)[1]
    monkeypatch.setattr(Encoder, "towers", None)
    assert named(folder, **colour_naming)[1] == first
    shutil.rmtree(folder.root)
    assert named(folder, **colour_naming)[1][0].words == first[0].words


def test_without_the_encoder_the_report_has_traits_and_says_why(folder, tmp_path):
    study = cl.open_study(folder.path)
    report = study.report(encoder=str(tmp_path / "absent"))
    page = report.read_text("utf-8")
    assert "boat: dark" in page
    assert "could not be downloaded" in page
    assert not any(each.name.words for each in report.results.best.sub_concepts)


def test_a_lost_image_costs_only_its_own_crop(folder, colour_naming):
    typical = next(
        each for each in gather(Spaces(folder)).best.sub_concepts if each.members[0] < EACH
    ).members[0]
    folder.image_path(typical).unlink()
    results, names = named(folder, **colour_naming)
    assert names[0].words[0][0] == "cyan"
    assert any(f"{typical}.png" in line for line in results.notes)


def test_the_budget_holds_and_what_it_leaves_out_is_counted(folder, colour_naming, monkeypatch):
    asked, crops = [], Encoder.crops
    monkeypatch.setattr(Encoder, "crops", lambda self, each: asked.extend(each) or crops(self, each))
    results, _ = named(folder, crops=30, **colour_naming)
    assert 0 < len(asked) <= 30
    assert any("the other 3 have measured traits only" in line for line in results.notes)


def test_traits_rank_as_mann_and_whitney_do_and_random_groups_have_none(folder):
    rows, rng = np.arange(len(folder.samples)), np.random.default_rng(0)
    traits, area = Traits(folder, np.split(rows, 12), rows), folder.samples["area"]
    members, others = rows[2 * EACH - 6 : 3 * EACH], rows[3 * EACH - 2 :]
    small = next(each for each in traits.between(members, others) if each.label == "small")
    assert small.auc == pytest.approx(
        mannwhitneyu(area[others], area[members]).statistic / len(members) / len(others)
    )
    assert (
        np.mean([bool(traits.between(*np.split(rng.permutation(rows)[:30], 2))) for _ in range(60)]) <= 0.05
    )


def test_company_is_a_trait(tmp_path):
    images = [*np.repeat(range(15), 2), *range(15, 30)]
    concepts = ["person", "surfboard"] * 15 + ["person"] * 15
    folder = synthetic.synthetic_study(tmp_path, np.ones((45, 4)), concepts, images=images)
    surfers, others = np.arange(0, 30, 2), np.arange(30, 45)
    found = Traits(folder, [surfers, others], np.array(images)).between(surfers, others)
    assert found[0].text == "with surfboard: in 100% of the images, against 0%"


def test_search_finds_samples_by_words(folder, colour_naming, cli):
    encoder = colour_naming["encoder"]
    found = cli("search", folder.path, "something lime", "--encoder", encoder, "--top", 5, "--json").json
    assert [each["concept"] for each in found] == ["tree"] * 5
    study = cl.open_study(folder.path)
    cars = study.search("cyan", concepts="car", top=100, encoder=encoder)
    assert set(cars["concept"]) == {"car"}
    assert sorted(cars.index[:EACH]) == list(range(EACH))
    with pytest.raises(ConceptLensError, match="Unknown concept"):
        study.search("cyan", concepts=["cart"], encoder=encoder)
    with pytest.raises(ConceptLensError, match="text is empty"):
        study.search(" ", encoder=encoder)
