"""A network trained on darkened cats and brightened dogs: what does "cat" rest on after the first block?

The concepts are named from the COCO photographs, which have nothing to do with the training images.
"""

import sys
import tempfile

from class_names import ACCEPTED, fits
from classifiers import accuracy, classifier
from common import COCO, table

from conceptlens.api.describe import describe
from conceptlens.api.discover import discover

LAYER = "blocks.0"


def main(seeds):
    net = classifier("pets")
    unbiased = accuracy(net.model, net.held_out.with_name("unbiased"), net.size)
    print(f"Accuracy: {net.accuracy:.2f} with the bias, {unbiased:.2f} without it\n")
    rows = []
    for seed in range(seeds):
        with tempfile.TemporaryDirectory() as out:
            found = discover(net.model, net.held_out, out, layer=LAYER, names=False, seed=seed, **net.options)
        ranked = found.concepts("cat")
        shown = ranked[ranked["present"]].iloc[0]  # the others count by their absence
        for strategy in ("mean", "max", "mean-max"):
            options = {"vectors": found.vectors[shown["concept"]], "strategy": strategy, **net.options}
            (named,) = describe(net.model, COCO.with_name("images"), layer=LAYER, **options)
            rows.append(
                {
                    "seed": seed,
                    "completeness": found.completeness,
                    "rank for cat": f"{shown.name + 1} of {len(ranked)}",
                    "strategy": strategy,
                    "common": named.title,
                    "darkness": fits(named.common, ACCEPTED["darkness"]),
                    "top five": ", ".join(named.top),
                }
            )
    table(rows)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 3)
