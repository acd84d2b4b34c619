"""What does each further image cost `fit` with the model's own predictions, against one whole forward pass?

A study is fitted on a few images, and then grows. A resume without new images gives the fixed cost, which is
taken off. The forward pass is the folded one, on pixels that are already decoded. Times are CPU seconds.
"""

import json
import shutil
import sys
import time

import trained_models as trained
from common import COCO_IMAGES, DETR, ROOT, fresh, table

import conceptlens as cl
from conceptlens.loce.fitting.reopen import reopen
from conceptlens.loce.fitting.stream import Loader

FIRST, ROUNDS = 12, 3


def copy_first(source, pattern, target, count):
    """Keeps the files' places below `source`. They are taken in turn from each folder."""
    folders = {file.parent for file in source.glob(pattern)}
    for folder in folders:
        for file in sorted(folder.iterdir())[: count // len(folders)]:
            (target / folder.relative_to(source)).mkdir(parents=True, exist_ok=True)
            shutil.copy(file, target / file.relative_to(source))


def waste(place, count):
    copy_first(trained.TRASHNET, "*/*", place, count)
    return place


def streets(place, count):
    for part in ("images", "masks"):
        copy_first(trained.CAMVID, f"{part}/train/*", place, count)
    shutil.copy(trained.CAMVID / "classes.txt", place)
    return place


def everyday(place, count):
    content = json.loads(trained.coco_val().read_text())
    images = content["images"][:count]
    annotations = [each for each in content["annotations"] if each["image_id"] in {i["id"] for i in images}]
    place.mkdir(exist_ok=True)
    (place / "labels.json").write_text(json.dumps(content | {"images": images, "annotations": annotations}))
    return place / "labels.json"


def cases():
    """The model, its labels, its options, and the images that a round adds."""
    segmenter, weights = f"{ROOT}/benchmarks/small_segmenter.py:segmenter", trained.segmenter_weights()
    return {
        "classifier": (f"timm:{trained.RESNET}", waste, {"weights": trained.classifier_weights()}, 96),
        "segmenter": (segmenter, streets, {"weights": weights, "size": (360, 480)}, 32),
        "detector": (DETR, everyday, {"images": COCO_IMAGES}, 4),
    }


def cpu_seconds(work, *arguments):
    start = time.process_time()
    work(*arguments)
    return time.process_time() - start


def measure(name, model, labels, options, step):
    place, study, first = fresh(f"growing-{name}"), fresh(f"growing-{name}-study"), min(FIRST, step)

    def fit(data):
        return cl.fit(model, data, study, device="cpu", **options)

    folder, fitting, passes = fit(labels(place, first)).folder, 0.0, 0.0
    with reopen(folder) as network:
        loader = Loader(network, keep_shape=True)
        network.predict(loader.pixels(folder.image_file(folder.images.iloc[0]))[None])  # folds the layers
        for count in range(first, first + ROUNDS * step, step):
            fitting -= cpu_seconds(fit, labels(place, count))
            fitting += cpu_seconds(fit, labels(place, count + step))
            known, folder = folder.images["image"], cl.open_study(study).folder
            new = [
                folder.image_file(line)
                for line in folder.images[~folder.images["image"].isin(known)].itertuples()
            ]
            for _, pixels in list(loader.batches(new, lambda file: file)):
                passes += cpu_seconds(network.predict, pixels)
    assert len(cl.open_study(study).evaluation().images) == first + ROUNDS * step
    each = {"Fit, ms": 1000 * fitting / (ROUNDS * step), "Forward pass, ms": 1000 * passes / (ROUNDS * step)}
    return {"Model": name, "Size": "x".join(map(str, network.size)), **each, "Ratio": fitting / passes}


if __name__ == "__main__":
    table([measure(name, *case) for name, case in cases().items() if name in (sys.argv[1:] or [name])])
