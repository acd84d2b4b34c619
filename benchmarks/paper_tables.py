"""Reruns Tables 4 to 11 of the LoCE paper.

    python benchmarks/paper_tables.py                                   the paper's models, on the COCO images
    python benchmarks/paper_tables.py --model timm:NAME --layers a,b,c --data LABELS

Where the paper has the same model, its figure follows in brackets.
"""

import argparse
import json
import re
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
from common import COCO, fresh, table
from paper_layers import MODELS
from remembered import remembered_grids

import conceptlens as cl
from conceptlens.analysis.distances import neighbours
from conceptlens.analysis.metrics import precision
from conceptlens.concepts.baselines import ORACLE
from conceptlens.loce.fitting.fitter import Fitted, Fitter
from conceptlens.loce.fitting.index_rows import stored_jobs
from conceptlens.loce.fitting.reopen import fitter_of, reopen
from conceptlens.loce.fitting.stream import Loader

# The paper's figures on COCO, by table, row and column. Those of Tables 4 and 5 are means over its layers.
PAPER = json.loads(Path(__file__).with_name("paper_figures.json").read_text("utf-8"))
CONCEPTS = list(PAPER["11"]["DETR"])
TITLES = {
    4: "IoU / failures in % by start, mean over the layers",
    5: "IoU / failures in % by resolution, mean over the layers",
    6: "Pearson's r under Gaussian (G) and salt-and-pepper (S) noise",
    7: "Purity and number of clusters by Algorithm 1",
    8: "IoU by layer",
    9: "Mean IoU of the global methods",
    10: "Precision@k",
    11: "Absolute separation in the last layer (detectors: the deep one)",
    "unseen": "A concept that is no training class, in the layer of Table 11",
}
STARTS, RESOLUTIONS = ("ones", "normal", "uniform", "zeros"), (50, 100, 150, 200)


def ablations(study, images):
    """Tables 4 and 5. All settings are fitted from the same grids."""
    with reopen(study.folder) as network:
        base = fitter_of(study.folder, network)
        changes = {(4, start): {"start": start} for start in STARTS}
        changes |= {(5, f"{side}²"): {"resolution": side} for side in RESOLUTIONS}
        settings = {column: replace(base.settings, **change) for column, change in changes.items()}
        parts = {each: [] for each in settings.values()}
        for jobs, pixels in Loader(network).jobs(stored_jobs(study.folder, 0)[:images]):
            grids = base.grids(pixels)
            for each, fits in parts.items():
                fits.append(Fitter(network, base.layers, each, base.statistics).fit(jobs, pixels, grids))
    for (number, column), each in settings.items():
        layers = Fitted.joined(parts[each]).layers.values()
        iou, failed = np.mean([(fits["iou"].mean(), (fits["status"] != "ok").mean()) for fits in layers], 0)
        yield number, "", column, f"{iou:.2f} / {100 * failed:.1f}"


def retrieval(study, layer, position):
    """Table 10, overall and per supercategory."""
    ok = study.folder.fits(layer).ok
    concepts = study.samples["concept"][ok]
    found = neighbours(study.vectors(layer)[ok], 40, "cosine")[0]
    for k in (5, 10, 20, 40):
        yield 10, position, f"@{k}", f"{precision(found, concepts.factorize()[0], k).mean():.2f}"
    groups = concepts.map(study.folder.data.supercategories).to_numpy()
    for group, mean in pd.Series(precision(found, concepts.factorize()[0], 5)).groupby(groups).mean().items():
        yield 10, position, f"{group} @5", f"{mean:.2f}"


def unseen(study, layer, concept):
    """The paper's capybaras."""
    row = study.metrics("concept", layer).set_index("concept").loc[concept]
    yield "unseen", "", "IoU", f"{row.iou:.2f}"
    yield "unseen", "", "Separation", f"{row.separation:.2f}"
    yield "unseen", "", "Precision@5 / chance", f"{row.precision:.2f} / {row.precision_control:.2f}"
    yield "unseen", "", "Closest concept", study.samples["concept"].get(row.closest_other_row, "–")


def cells(model, size, ablation, application, options):
    """Yields each cell as its table's number, its row, its column and its text."""
    layers = list(dict.fromkeys([*ablation, *application]))
    fit = {"size": size, "recipe": options.recipe, "concepts": options.concepts}
    with remembered_grids(also=layers):
        wide = cl.fit(model, options.data, fresh("tables-wide"), layers=ablation, **fit)
        for number, layer in enumerate(ablation, 1):
            yield 8, "", f"l{number}", f"{wide.folder.fits(layer).iou.mean():.2f}"
        yield from ablations(wide, options.ablation_images)

        study = cl.fit(model, options.data, fresh("tables"), layers=application, **fit).using(
            distance="euclidean", exclude_same_image=False
        )
        positions = dict(zip(application[::-1], ("last", "deep", "mid"), strict=False))
        for layer in application:
            clusters = study.clusters(layer=layer)
            yield 7, "", positions[layer], f"{clusters.purity.value:.2f} / {clusters.count}"
            yield from retrieval(study, layer, positions[layer])
            scores = study.baselines(layer).set_index("method")["mean_iou"]
            for method, iou in scores.rename({"SGloCE": "SGloCE, mask-free", ORACLE: "SGloCE"}).items():
                yield 9, positions[layer], method, f"{iou:.2f}"
            yield 9, positions[layer], "LoCE", f"{study.folder.fits(layer).iou.mean():.2f}"
    for row in study.robustness(images=options.noise_images).itertuples():
        yield 6, positions[row.layer], f"{row.noise[0].upper()} {row.level:.2%}", f"{row.r:.2f}"
    best = application[-2 if model in (MODELS["DETR"].model, MODELS["YOLOv5"].model) else -1]
    for row in study.metrics("concept", best).itertuples():
        yield 11, "", row.concept, f"{row.separation:.2f}"
    if options.unseen in study.concepts:
        yield from unseen(study, best, options.unseen)
    print(f"{model}: {len(study.samples)} samples in {study.samples['image'].nunique()} images.")


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    commas = lambda text: text.split(",")  # noqa: E731
    parser.add_argument("--model", action="append", help="A MODEL string, or one of: " + ", ".join(MODELS))
    parser.add_argument(
        "--layers", type=commas, help="For a MODEL string. Default: its three default layers."
    )
    parser.add_argument("--size", type=lambda text: tuple(map(int, text.split("x"))))
    parser.add_argument("--data", default=COCO)
    parser.add_argument("--concepts", type=commas, help="Default: the paper's 19 for COCO, otherwise all.")
    parser.add_argument("--unseen", default="giraffe", help="A concept that is none of the model's classes.")
    parser.add_argument("--recipe", default="released", choices=["released", "paper"])
    parser.add_argument("--ablation-images", type=int, default=25)
    parser.add_argument("--noise-images", type=int, default=6)
    options = parser.parse_args()
    options.concepts = options.concepts or (CONCEPTS if options.data == COCO else None)

    tables = defaultdict(lambda: defaultdict(dict))
    for name in options.model or [name for name in MODELS if name != "YOLOv5"]:
        if known := MODELS.get(name):
            setup = known.model, known.size, known.ablation, known.application
        else:
            layers = options.layers or cl.layers(name, size=options.size).query("default")["layer"].tolist()
            setup = name, options.size, layers, layers[-3:]
        for number, row, column, text in cells(*setup, options):
            label, text = f"{name} {row}".strip(), re.sub(r"\bnan\b", "–", text)
            theirs = PAPER[str(number)].get(label, {}).get(column)
            tables[number][label][column] = f"{text} ({theirs})" if theirs else text
    for number, title in TITLES.items():
        if not (rows := tables[number]):
            continue
        print(f"## {title}\n" if number == "unseen" else f"## Table {number}: {title}\n")
        if number == 11:
            rows = pd.DataFrame(rows).to_dict("index")
        table([{"": row, **columns} for row, columns in rows.items()])


if __name__ == "__main__":
    main()
