"""A network trained on darkened cats and brightened dogs: what does "cat" rest on after the first block?

The concept is named from the folder's own images, as by default, and from the unrelated COCO photographs.
An argument sets the number of seeds.
"""

import sys

from class_names import ACCEPTED, fits
from classifiers import BRIGHTNESS, accuracy, classifier
from common import COCO, WORK, table

from conceptlens.api.describe import describe
from conceptlens.api.discover import discover

LAYER = "blocks.0"
SEEDS = range(int(sys.argv[1]) if sys.argv[1:] else 1)


def rows_of(name, net, seed):
    out = WORK / "discoveries" / f"{name}-{seed}"
    options = {"layer": LAYER, **net.options}
    found = discover(net.model, net.held_out, out, names=False, seed=seed, overwrite=True, **options)
    ranked = found.concepts("cat")
    strongest = ranked[ranked["present"]].iloc[0]  # the others count by their absence
    vector = found.vectors[strongest["concept"]]
    for label, probe in (("own", net.held_out), ("COCO", COCO.with_name("images"))):
        row = {"seed": seed, "rank for cat": f"{strongest.name + 1} of {len(ranked)}", "probe": label}
        for strategy in ("mean", "max", "mean-max"):
            (named,) = describe(net.model, probe, vectors=vector, strategy=strategy, **options)
            word = named.common or f"no reliable name ({named.top[0]})"
            row[strategy] = f"**{word}**" if fits(named.common, ACCEPTED["darkness"]) else word
        yield row


def main():
    for name, factors in BRIGHTNESS.items():
        net = classifier(name)
        unbiased = accuracy(net.model, net.held_out.with_name("unbiased"), net.size)
        print(f"Brightness {factors}: accuracy {net.accuracy:.2f}, and {unbiased:.2f} on unchanged images.")
        print("Words for darkness are bold.\n")
        table([row for seed in SEEDS for row in rows_of(name, net, seed)])


if __name__ == "__main__":
    main()
