import numpy as np
import pytest
from PIL import Image


def test_json(cli, planted):
    assert [line["worse_than"] for line in cli("metrics", planted.path, "--json").json] == [None, "early"]
    pair = cli("metrics", planted.path, "--by", "pair", "--json").json[0]
    assert {pair["concept"], pair["other"]} == {"car", "truck"}
    suspects = cli("suspects", planted.path, "--kind", "class", "--no-names", "--top", 2, "--json").json
    found = {
        (line["image"], line["concept"], line["suggested"], *line["annotation_ids"]) for line in suspects
    }
    assert found == {("000100.png", "dog", "cat", 101), ("000130.png", "dog", "bird", 131)}
    assert suspects[0]["score"] >= suspects[1]["score"] > 0
    assert cli("suspects", planted.path, "--twice", "--json").json[0]["iou"] == 1
    assert cli("outliers", planted.path, "--concept", "boat", "--json").json[0]["image"] == "000170.png"
    assert {
        line["concept"]
        for line in cli("similar", planted.path, "000090.png", "cat", "--top", 3, "--json").json
    } == {"cat"}
    assert len(cli("clusters", planted.path, "--count", 4, "--json").json) == 4
    assert [line["concept"] for line in cli("clusters", planted.path, "--sub-concepts", "--json").json] == [
        "dog"
    ] * 2


@pytest.mark.parametrize(
    ("arguments", "shown"),
    [
        ("metrics", "worse than early"),
        ("metrics --by concept", "truck"),
        ("metrics --by supercategory --layer late", "vehicle"),
        ("metrics --by k", "40"),
        ("metrics --by pair --distance euclidean", "euclidean"),
        ("outliers --method likelihood", "000170.png"),
        ("suspects --no-names", "000100.png"),
        ("similar 000090.png", "cat"),
        ("clusters", "shuffled labels"),
        ("clusters --concepts dog --members", "000200.png"),
        ("clusters --concepts cat,bird --agreement", "nmf"),
    ],
)
def test_tables(cli, planted, arguments, shown):
    command, *rest = arguments.split()
    outcome = cli(command, planted.path, *rest)
    assert outcome.code == 0
    assert shown in outcome.out


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("metrics --by colour", "concept"),
        ("metrics --layer erly", "early"),
        ("metrics --k 0", "from 1 to"),
        ("metrics --distance manhattan", "euclidean"),
        ("outliers --concept caar", "car"),
        ("similar 00090.png cat", "000090.png"),
        ("similar 000090.png dog", "It has: cat"),
        ("similar 000000.png", "car, truck"),
        ("similar 000279.png dog", "no overlap"),
        ("similar 000090.png --box 5,5,1,9", "x0 < x1"),
        ("clusters --count 0", "from 1 to 279"),
        ("clusters --count 2 --height 1", "not both"),
        ("clusters --method nmf --height 1", "no tree"),
        ("clusters --sub-concepts --count 3", "--count"),
    ],
)
def test_mistakes(cli, planted, arguments, said):
    command, *rest = arguments.split()
    outcome = cli(command, planted.path, *rest)
    assert (outcome.code, outcome.out) == (2, "")
    assert said in outcome.err


def test_similar_to_a_region_of_a_new_image(tmp_path):
    from torch import manual_seed, nn

    from conceptlens.api.fit import fit

    def scene(colour, left):
        image, mask = (
            np.random.default_rng(left).integers(90, 140, (32, 48, 3), np.uint8),
            np.zeros((32, 48), bool),
        )
        mask[8:24, left : left + 16] = True
        image[mask] = colour
        return Image.fromarray(image), mask

    colours = {"red": (255, 0, 0), "blue": (0, 0, 255)}
    scenes = [(name, *scene(colour, left)) for name, colour in colours.items() for left in range(4, 24, 4)]
    manual_seed(0)
    model = nn.Sequential(nn.Conv2d(3, 8, 4, 4), nn.ReLU())
    data = [(image, {name: mask}) for name, image, mask in scenes]
    study = fit(model, data, tmp_path / "study", layers="1", size=(32, 48))
    image, mask = scene(colours["blue"], 28)
    image.save(tmp_path / "new.png")
    Image.fromarray(mask).save(tmp_path / "mask.png")
    by_box = study.similar(tmp_path / "new.png", box=(28, 8, 44, 24), top=5)
    assert set(by_box["concept"]) == {"blue"}
    assert by_box.equals(study.similar(tmp_path / "new.png", mask=mask, top=5))
    assert by_box.equals(study.similar(tmp_path / "new.png", mask=tmp_path / "mask.png", top=5))
