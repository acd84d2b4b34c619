"""Table 1 of the paper on describing concepts: one CAV for each class, named from the default vocabulary.

The CAVs come from the classifier's training images, and the probe images are the others of the same data set.
"""

import json
from pathlib import Path

from classifiers import classifier
from common import table

from conceptlens.api.describe import describe
from conceptlens.api.discover import cavs
from conceptlens.naming.vocabulary import load_words

ACCEPTED = json.loads(Path(__file__).with_name("accepted_words.json").read_text("utf-8"))
LAYERS = {"cifar10": "layer4", "mnist": "block3"}
# "number zero" to "number nine" entered the default vocabulary when the accepted words were already known.
PLAIN = [word for word in load_words() if not word.startswith("number ")]
RUNS = {
    "cifar10": {"defaults": {}, "whole images": {"strategy": "mean"}},
    "mnist": {
        "defaults": {},
        "whole images": {"strategy": "mean"},
        'without "number …"': {"vocabulary": PLAIN},
        'whole images, without "number …"': {"strategy": "mean", "vocabulary": PLAIN},
    },
}


def fits(word, accepted):
    return word is not None and not {word.lower(), word.lower().removesuffix("s")}.isdisjoint(accepted)


def main():
    for name, layer in LAYERS.items():
        net, accepted = classifier(name), ACCEPTED[name]
        found = cavs(net.model, net.held_out.with_name("train"), layer=layer, **net.options)
        class_names = [*accepted, *(words[0] for words in accepted.values())]  # `2` and `two`
        for run, changes in RUNS[name].items():
            options = {"extra_words": class_names, **changes, **net.options}
            described = describe(net.model, net.held_out, layer=layer, vectors=found.vectors, **options)
            rows = [
                {
                    "class": label,
                    "common": each.title,
                    "fits": fits(each.common, accepted[label]),
                    "top five": ", ".join(each.top),
                }
                for label, each in zip(found.names, described, strict=True)
            ]
            fitting = sum(row["fits"] for row in rows)
            print(f"{name} (accuracy {net.accuracy:.2f}), {run}: {fitting} of {len(rows)} fit\n")
            table(rows)


if __name__ == "__main__":
    main()
