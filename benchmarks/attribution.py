"""Whether attribution is faithful, and whether TCAV agrees with Captum's. Needs `pip install captum`.

Arguments choose among `tcav`, `classifier` and `detr`. Dictionaries are learned on some COCO images, and
concepts are deleted in others. Every output after a deletion comes from a real pass through the model.
"""

import sys
import tempfile

import numpy as np
import timm
import torch
from common import COCO_IMAGES, DATA, DETR, table

import conceptlens as cl
from conceptlens.concepts.attribution.choice import predicted_targets
from conceptlens.concepts.attribution.contributions import amounts, contributions, removal
from conceptlens.concepts.dictionary import CellSample, learn_dictionary
from conceptlens.data.image_file import ImageFile
from conceptlens.loce.fitting.stream import Loader
from conceptlens.models.network import open_network

RESNET = "resnet18.a1_in1k"
# The model, its size and layer, the images to learn from and to delete in, and how many concepts are deleted.
DELETIONS = {
    "classifier": [
        (f"timm:{RESNET}", (224, 224), layer, 60, 20, (1, 3, 6)) for layer in ("layer3", "layer4")
    ],
    "detr": [(DETR, (256, 352), "encoder.layers.5", 16, 10, (3,))],
}


def pixels_of(network, paths):
    return torch.stack([Loader(network).pixels(ImageFile.at(path)) for path in paths])


def deletion(model, size, layer, learning, testing, steps):
    """The mean fall of the output over the steps, in logits. A lost detection counts as scoring 1%."""
    paths, rng = iter(sorted(COCO_IMAGES.iterdir())), np.random.default_rng(0)
    falls = {"attribution": [], "activation": [], "random": []}
    with open_network(model, size=size) as network:
        sample = CellSample(learning)
        sample.add(network.grids(pixels_of(network, [next(paths) for _ in range(learning)]), [layer])[layer])
        dictionary = learn_dictionary(sample.cells)
        while len(falls["random"]) < testing:
            pixels = pixels_of(network, [next(paths)])
            found = network.gradients(pixels, layer, lambda each: predicted_targets(each, {})[:1])
            if not (targets := predicted_targets(found.predictions[0], {})[:1]):
                continue
            maps = amounts(found.grids, dictionary.filters, dictionary.biases)
            merits = {
                "attribution": contributions(maps, dictionary.atoms, found.gradients[:, 0]).sum((0, 2, 3)),
                "activation": maps.sum((0, 2, 3)),
                "random": torch.from_numpy(rng.random(maps.shape[1])),
            }
            for name, merit in merits.items():
                deleted = [merit.argsort(descending=True)[:count] for count in steps]
                changes = torch.cat([removal(maps[:, each], dictionary.atoms[each]) for each in deleted])
                after = network.outputs(
                    pixels.expand(len(steps), -1, -1, -1), [targets] * len(steps), layer, changes
                )
                falls[name].append(float((found.outputs - after.nan_to_num(np.log(0.01 / 0.99))).mean()))
    own = np.array(falls["attribution"])
    wins = {
        f"more than {name} in": f"{(own > falls[name]).sum()} of {testing}"
        for name in ("activation", "random")
    }
    return {
        "model": model,
        "layer": layer,
        **{name: float(np.mean(each)) for name, each in falls.items()},
        **wins,
    }


def captum_scores(model, layer, inputs, target, filters, cells):
    """Captum's TCAV, with a classifier that hands it our vectors, repeated over the grid."""
    from captum.concept import TCAV, Classifier, Concept

    class Given(Classifier):
        def __init__(self):
            pass

        def train_and_eval(self, dataloader, **_):
            return {}

        def weights(self):
            return torch.from_numpy(filters).repeat_interleave(cells, 1)

        def classes(self):
            return list(range(len(filters)))

    concepts = [Concept(number, f"c{number}", [inputs[:1]]) for number in range(len(filters))]
    with tempfile.TemporaryDirectory() as folder:
        scores = TCAV(model, [layer], classifier=Given(), save_path=folder).interpret(
            inputs, [concepts], target
        )
    return next(iter(scores.values()))[layer]["sign_count"].numpy()


def tcav(layer="layer2", count=24):
    model = timm.create_model(RESNET, pretrained=True).eval()
    vectors = cl.cavs(model, DATA / "cifar10", layer=layer, size=(32, 32))
    paths = sorted((DATA / "cifar10" / "ship").iterdir())[:count]
    with open_network(model, size=(32, 32)) as network:
        inputs, shape = network.feed.pixels(pixels_of(network, paths)).contiguous(), network.layer(layer)
    for target in (510, 404, 281):
        ours = cl.attribute(model, paths, vectors=vectors, target=target).sort_values("concept")["tcav"]
        theirs = captum_scores(model, layer, inputs, target, vectors.filters, shape.height * shape.width)
        yield {
            "logit": target,
            "lowest": ours.min(),
            "highest": ours.max(),
            "largest difference": np.abs(ours - theirs).max(),
        }


def main(parts):
    for part in parts:
        table(list(tcav()) if part == "tcav" else [deletion(*each) for each in DELETIONS[part]])


if __name__ == "__main__":
    main(sys.argv[1:] or ["tcav", *DELETIONS])
