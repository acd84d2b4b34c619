"""Seconds for every command, in a new process and through the API, on a small and a large input.

The small input is 24 generated scenes with ResNet-18, and the large one the COCO images with EfficientNet-B0
at 240×320. Commands on class folders get 40 and 400 CIFAR-10 images. Each side starts with its own empty
caches, and the API's times leave out imports. Arguments choose the inputs.
"""

import importlib
import os
import pkgutil
import shutil
import sys

import numpy as np
from common import COCO, COCO_IMAGES, DATA, EFFICIENTNET, HALF_SIZE, command, fresh, table, timed

import conceptlens as cl
from conceptlens.data.scenes import draw_scenes

RESNET = "timm:resnet18.a1_in1k"


def class_folders(name, count):
    folder = fresh(name)
    for source in sorted((DATA / "cifar10").iterdir()):
        (folder / source.name).mkdir(parents=True)
        for image in sorted(source.iterdir())[: count // 10]:
            shutil.copy(image, folder / source.name)
    return folder


def steps(model, labels, images, size, concept, photos, out):
    """Each command's arguments, and the same call in Python."""
    study, vectors, shape = out / "study", out / "vectors.npy", "x".join(map(str, size))
    np.save(vectors, np.random.default_rng(0).normal(size=(2, 512)))
    tiny, on_photos = {"layer": "layer4", "size": 64}, [RESNET, photos, "--layer", "layer4", "--size", 64]

    def opened():
        return cl.open_study(study)

    yield ["layers", model], lambda: cl.layers(model)
    yield (
        ["check", model, labels, "--size", shape, "-o", out / "c.png"],
        lambda: cl.check(model, labels, out / "c.png", size=size),
    )
    yield (
        ["fit", model, labels, "--size", shape, "-o", study],
        lambda: cl.fit(model, labels, study, size=size),
    )
    yield (
        ["fit", model, labels, "--size", shape, "-o", study],
        lambda: cl.fit(model, labels, study, size=size),
    )
    image = opened().samples.query("concept == @concept")["image"].iat[0]
    yield ["metrics", study], lambda: opened().metrics()
    yield ["outliers", study], lambda: opened().outliers(top=20)
    yield ["suspects", study], lambda: opened().suspects(top=20)
    yield ["clusters", study], lambda: opened().clusters().table
    yield ["similar", study, image, concept], lambda: opened().similar(image, concept)
    yield ["report", study, "--no-names"], lambda: opened().report(names=False)
    yield ["report", study], lambda: opened().report()
    yield ["report", study], lambda: opened().report()
    yield ["export", study, out / "e.parquet"], lambda: opened().export(out / "e.parquet")
    yield (
        ["compare", study, study, "-o", out / "c.html"],
        lambda: cl.compare(study, study).report(out / "c.html"),
    )
    for _ in range(2):
        yield (
            ["search", study, "red", "--concepts", concept],
            lambda: opened().search("red", concepts=[concept]),
        )
    for _ in range(2):
        yield ["segment", study, images / image], lambda: opened().segment(images / image)
    yield ["baselines", study], lambda: opened().baselines()
    yield ["robustness", study], lambda: opened().robustness()
    yield ["cavs", *on_photos, "-o", out / "cavs.npy"], lambda: cl.cavs(RESNET, photos, **tiny)
    yield (
        ["describe", *on_photos, "--vectors", vectors, "-o", out / "d.html"],
        lambda: cl.describe(RESNET, photos, vectors=vectors, **tiny).save(out / "d.html"),
    )
    yield (
        ["discover", *on_photos, "--unlabelled", "--no-names", "-o", out / "found"],
        lambda: cl.discover(RESNET, photos, out / "found", unlabelled=True, names=False, **tiny),
    )


def measure(inputs, through):
    out, seconds = fresh("commands"), {}
    out.mkdir()
    os.environ["CONCEPTLENS_CACHE"] = str(out / "cache")
    for arguments, call in steps(*inputs, out):
        name = f"`{arguments[0]}{' --no-names' * ('--no-names' in arguments)}`"
        name += " again" * (name in seconds)
        seconds[name] = command(*arguments).seconds if through == "CLI" else timed(call)
        print(f"{through} {name}: {seconds[name]:.1f} s", file=sys.stderr)
    return seconds


def main():
    scenes = draw_scenes(fresh("scenes"), 24).labels
    inputs = {
        "small": (RESNET, scenes, scenes.parent / "images", (256, 288), "apple", class_folders("few", 40)),
        "large": (EFFICIENTNET, COCO, COCO_IMAGES, HALF_SIZE, "car", class_folders("many", 400)),
    }
    for module in pkgutil.walk_packages(cl.__path__, "conceptlens."):
        importlib.import_module(module.name)
    columns = {
        f"{name}, {through}": measure(inputs[name], through)
        for name in sys.argv[1:] or inputs
        for through in ("CLI", "API")
    }
    names = next(iter(columns.values()))
    table([{"Command": name} | {column: f"{s[name]:.1f}" for column, s in columns.items()} for name in names])


if __name__ == "__main__":
    main()
