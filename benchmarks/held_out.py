"""SGloCEs against Net2Vec and the other global methods, on held-out COCO images, over three splits."""

import pandas as pd
from common import study, table
from remembered import remembered_grids

import conceptlens as cl

LAYERS = {"detr": "encoder.layers.1", "effnet": "blocks.6.0"}

if __name__ == "__main__":
    for name, layer in LAYERS.items():
        opened = cl.open_study(study(name))
        with remembered_grids():
            runs = pd.concat(opened.baselines(layer, seed=seed) for seed in range(3))
        print(f"{name} {layer}; SGloCE less Net2Vec in each split:")
        print(runs[runs["method"] == "SGloCE"][["samples", "gain", "gain_low", "gain_high"]].round(3))
        means = runs.groupby("method", sort=False)[["mean_iou", "set_iou", "seconds"]].mean()
        table(means.reset_index().to_dict("records"))
