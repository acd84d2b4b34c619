import json

import pytest
import torch

from conceptlens.concepts.discovery.examples import FolderOrders, class_names
from conceptlens.errors import ConceptLensError

IMAGENET = {0: "tench, Tinca tinca", 1: "crane", 2: "crane", 3: "Cardigan, Welsh corgi", 4: "cardigan"}


def paired(folders, predictions, logits, given=None, own=None):
    """Every folder has five images, for which the model gives one prediction."""
    pairing = FolderOrders.of(folders, given or {}, own or {}, logits)
    labels, _ = pairing.labels(folders * 5, torch.eye(logits)[predictions * 5])
    return labels[: len(folders)].tolist()


def test_the_models_own_names_decide():
    assert paired(["Tinca_tinca", "cardigan", "welsh-corgi"], [0, 0, 0], 5, own=IMAGENET) == [0, 4, 3]


@pytest.mark.parametrize("folders", [["crane", "tench"], ["tench", "pike"], ["tench", "tinca tinca"]])
def test_ambiguous_unknown_and_repeated_names_are_refused(folders):
    with pytest.raises(ConceptLensError, match="--classes"):
        paired(folders, [0, 1], 5, own=IMAGENET)


def test_wordnet_ids_are_imagenets_classes():
    assert paired(["n01440764", "n03888257"], [0, 701], 1000) == [0, 701]


@pytest.mark.parametrize(
    ("folders", "truth"),
    [
        (["Zebra", "ant", "bee"], [0, 1, 2]),
        (["Zebra", "ant", "bee"], [2, 0, 1]),
        (["c1", "c10", "c2"], [0, 1, 2]),
        (["c1", "c10", "c2"], [0, 2, 1]),
        (sorted(map(str, range(11))), list(range(11))),
        (sorted(map(str, range(11))), [0, 1, 10, *range(2, 10)]),
    ],
)
def test_the_predictions_choose_between_the_usual_orders(folders, truth):
    assert paired(folders, truth, len(folders)) == truth


def test_an_order_that_the_predictions_contradict_is_refused():
    with pytest.raises(ConceptLensError, match="'cat' logit 1, but the model's predictions point to 2"):
        paired(["bird", "cat", "dog"], [0, 2, 1], 3)
    with pytest.raises(ConceptLensError, match="does not fit"):
        paired(["0", "1"], [281, 207], 1000)


def test_fewer_folders_than_logits_need_names():
    with pytest.raises(ConceptLensError, match="2 class folders and 10 logits"):
        FolderOrders.of(["cat", "dog"], {}, {}, 10)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("classes.txt", "\ufeffdog\r\nbird\r\nchât\r\n"),
        ("classes.json", json.dumps(["dog", "bird", "chât"])),
        ("classes.json", json.dumps({"chât": 2, "dog": 0})),
        ("classes.json", json.dumps({"0": "dog", "2": "chât"})),
        ("classes.txt", "n02084071 dog, hound\nn01503061 bird\nn02121620 chât\n"),
    ],
)
def test_class_files_as_users_write_them(tmp_path, name, content):
    (tmp_path / name).write_bytes(content.encode())
    assert paired(["chât", "dog"], [1, 1], 3, given=class_names(tmp_path / name, 3)) == [2, 0]


def test_a_map_of_numbered_folders_is_not_read_backwards():
    assert paired(["0", "1", "2"], [0, 0, 0], 3, given=class_names({"0": 1, "1": 2, "2": 0}, 3)) == [1, 2, 0]


@pytest.mark.parametrize("classes", [["cat", "dog"], {"cat": 3}, {"cat": -1}])
def test_classes_that_do_not_fit_the_logits_are_refused(classes):
    with pytest.raises(ConceptLensError, match="--classes"):
        class_names(classes, 3)
