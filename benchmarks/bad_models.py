"""Does `compare --fail-on-regression` stop three bad models, and pass a model against itself?"""

import shutil

import timm
import torch
from common import DATA, fresh, table
from safetensors.torch import load_file
from small_segmenter import segmenter
from trained_models import (
    CAMVID,
    RESNET,
    SEGMENTER_SIZE,
    classifier_weights,
    segmenter_weights,
    trashnet_halves,
)

import conceptlens as cl

PEDESTRIAN = 9


def classifier(change):
    model = timm.create_model(RESNET, num_classes=6)
    model.load_state_dict(load_file(classifier_weights()))
    torch.manual_seed(0)
    change(model)
    return model


def untrain(model):
    model.load_state_dict(timm.create_model(RESNET, num_classes=6).state_dict())


def classifiers(images, change):
    """On some of the validation images. With the class names, any head's predictions are judged."""
    data = fresh("bad-models-images")
    files = sorted((trashnet_halves() / "val").glob("*/*"))
    for file in files[:: len(files) // images][:images]:
        (data / file.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(file, data / file.parent.name)
    classes = sorted(folder.name for folder in (DATA / "trashnet").iterdir())
    for name, model in (("a", classifier(lambda model: None)), ("b", classifier(change))):
        yield cl.fit(model, data, fresh(f"bad-models-{name}"), size=(192, 256), classes=classes)


def segmenters():
    """On every fourth frame. B never answers `pedestrian`."""
    data = fresh("bad-models-frames")
    for folder in ("images", "masks"):
        (data / folder).mkdir(parents=True)
        for file in sorted((CAMVID / folder).glob("*/*"))[::4]:
            shutil.copy(file, data / folder)
    shutil.copy(CAMVID / "classes.txt", data)
    for name in ("a", "b"):
        model = segmenter()
        model.load_state_dict(load_file(segmenter_weights()))
        if name == "b":
            list(model.decoder.parameters())[-1].data[PEDESTRIAN] = -1000
        yield cl.fit(model, data, fresh(f"bad-models-{name}"), size=SEGMENTER_SIZE)


if __name__ == "__main__":
    lines = []
    for title, studies in {
        "Untrained, on eight images": classifiers(8, untrain),
        "A random head": classifiers(100, lambda model: model.fc.reset_parameters()),
        "Blind to pedestrians": segmenters(),
    }.items():
        a, b = studies
        found = cl.compare(a, b)
        code = 1 if found.regressed else 0 if found.passed else 2
        lines.append(
            {"B": title, "Exit code": code, "A passes": cl.compare(a, a).passed, "Summary": found.summary}
        )
    table(lines)
