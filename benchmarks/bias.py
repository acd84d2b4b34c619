"""A network trained on darkened cats and brightened dogs: what does "cat" rest on after the first block?

Its two leading concepts are named from the folder's own images, as by default, and from the unrelated COCO
photographs. An argument sets the number of seeds.
"""

import sys

from class_names import ACCEPTED, fits
from classifiers import BRIGHTNESS, accuracy, classifier
from common import COCO_IMAGES, WORK, table

from conceptlens.api.describe import describe
from conceptlens.api.discover import discover
from conceptlens.naming.selection import STRATEGIES

LAYER = "blocks.0"
SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 1)


def rows_of(name, net, seed):
    out = WORK / "discoveries" / f"{name}-{seed}"
    options = {"layer": LAYER, **net.options}
    found = discover(net.model, net.held_out, out, names=False, seed=seed, overwrite=True, **options)
    ranked = found.concepts("cat")
    strongest = ranked[ranked["present"]].head(2)  # as in the paper. The others count by their absence.
    options["vectors"] = found.vectors[strongest["concept"]]
    for label, probe in (("COCO", COCO_IMAGES), ("own", net.held_out)):
        described = {each: describe(net.model, probe, strategy=each, **options) for each in STRATEGIES}
        for place, value in enumerate(strongest["shap"]):
            row = {"seed": seed, "probe": label, "concept": place + 1, "value": value}
            yield row | {strategy: cell(each[place]) for strategy, each in described.items()}


def cell(description):
    word = description.common or "none"
    word = f"**{word}**" if fits(description.common, ACCEPTED["darkness"]) else word
    return f"{word} (measured)" if description.measured else word


def main():
    for name, factors in BRIGHTNESS.items():
        net = classifier(name)
        unbiased = accuracy(net.model, net.held_out.with_name("unbiased"), net.size)
        print(f"Brightness {factors}: accuracy {net.accuracy:.2f}, and {unbiased:.2f} on unchanged images.")
        print("Words for darkness are bold.\n")
        table([row for seed in SEEDS for row in rows_of(name, net, seed)])


if __name__ == "__main__":
    main()
