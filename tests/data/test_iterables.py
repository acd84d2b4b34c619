import numpy as np
import pytest
import tifffile
import torch
from data import exports
from data.exports import NAMES, SCENE, Read, class_ids, expected, filled, photo, write
from PIL import Image

from conceptlens.data.dataset import Tally
from conceptlens.data.formats import open_dataset
from conceptlens.data.images import read_image
from conceptlens.errors import ConceptLensError


def objects(name, key):
    ids, boxes = zip(*SCENE[name], strict=True)
    values = np.stack([filled(box) for box in boxes]) if key == "masks" else boxes
    return {"labels": torch.tensor(ids), key: torch.tensor(values)}


def annotations(name):
    return [each for each in exports.coco_document()["annotations"] if "ab"[each["image_id"]] == name]


@pytest.mark.parametrize(
    "target",
    [
        lambda name: {concept: mask for (image, concept), mask in expected().items() if image == name},
        lambda name: {NAMES[id]: torch.tensor(class_ids(name) == id)[None].float() for id in (1, 2)},
        lambda name: {id: [filled(box) for kind, box in SCENE[name] if kind == id] for id in (1, 2)},
        lambda name: torch.tensor(class_ids(name)).long()[None],
        lambda name: exports.palette(class_ids(name)),
        lambda name: objects(name, "masks"),
        lambda name: objects(name, "boxes"),
        annotations,
    ],
)
def test_targets(target):
    read = Read(((photo(), target(name), name) for name in SCENE), class_names=NAMES)
    assert read.shows() and read.dataset.length is None


@pytest.mark.parametrize(
    "form",
    [
        Image.fromarray,
        lambda pixels: pixels / 255,
        lambda pixels: pixels.astype(np.float32),
        lambda pixels: torch.tensor(pixels).permute(2, 0, 1),
        lambda pixels: (torch.tensor(pixels).permute(2, 0, 1) / 255).requires_grad_(),
    ],
)
def test_images_are_kept_without_loss_and_only_when_scanned(tmp_path, form):
    dataset = open_dataset([{"image": form(photo()), "mask": class_ids("a")}], spool=tmp_path / "spool")
    assert not (tmp_path / "spool").exists()
    [image] = dataset.scan(Tally())
    assert image.path.parent == tmp_path / "spool" and np.array_equal(read_image(image.path), photo())


@pytest.mark.parametrize(
    ("dtype", "bands", "form"),
    [
        (np.uint16, 3, np.asarray),
        (np.int16, 1, np.asarray),
        (np.uint16, 1, lambda values: Image.fromarray(values[..., 0])),
        (np.float32, 6, lambda values: torch.tensor(values).permute(2, 0, 1)),
    ],
)
def test_deep_images_keep_their_values_and_bands(tmp_path, dtype, bands, form):
    values = np.random.default_rng(0).integers(7000, 7400, (*exports.SIZE, bands)).astype(dtype)
    [image] = Read([(form(values), class_ids("a"))], spool=tmp_path).images
    assert np.array_equal(np.atleast_3d(tifffile.imread(image.path)), values)


def test_a_torch_dataset_of_paths(tmp_path):
    class Endless(torch.utils.data.Dataset):
        def __len__(self):
            return 2

        def __getitem__(self, place):
            name = "ab"[place % 2]
            return tmp_path / "images" / f"{name}.jpg", str(tmp_path / "masks" / f"{name}.png")

    read = Read(Endless(), class_names=exports.mask_folders(tmp_path))
    assert read.shows() and [(image.name, image.id) for image in read.images] == [("a.jpg", 0), ("b.jpg", 1)]


def test_namesakes_in_two_folders_stay_apart(tmp_path):
    paths = [write(tmp_path / folder / "1.png", photo()) for folder in "xy"]
    assert len(set(Read([(path, class_ids("a")) for path in paths]).names)) == 2


def test_a_mask_of_another_size_is_named():
    read = Read([(photo(), {"car": class_ids("a")}), (photo(1), {"car": np.ones((5, 5))})])
    assert "differ in size: item-000001 #car" in read.notes


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (5, "must be a path, an iterable or a Dataset"),
        ([], "No labelled image"),
        ([photo()], "Yield"),
        ([(photo(), [3])], "Yield"),
        ([(photo(), {"car": None})], "Yield"),
        ([(photo(), {"car": [[1], [1, 2]]})], "Yield"),
        ([(photo() / 60 - 2, class_ids("a"))], "before normalisation"),
        ([(photo()[None], class_ids("a"))], "unbatched"),
        ([(photo(), class_ids("a") / 255)], "fractions in place of ids"),
        ([(photo(), objects("a", "masks") | {"labels": [1]})], "one mask or box for each"),
        ([(photo(), {"labels": [1], "boxes": [1, 2, 3]})], "N×4"),
    ],
)
def test_mistakes(data, message):
    with pytest.raises(ConceptLensError, match=message):
        Read(data)


def test_a_spent_iterator_is_not_taken_for_an_empty_data_set():
    read = Read(iter([(photo(), class_ids("a"))]))
    with pytest.raises(ConceptLensError, match="used up"):
        list(read.dataset.scan(Tally()))
