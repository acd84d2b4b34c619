"""Do LoCEs predict which objects DETR misses, beyond what their size says? And is the matching COCO's own?"""

import contextlib
import io

import numpy as np
import pandas as pd
from common import COCO, study, table
from pycocotools.coco import COCO as Labels
from pycocotools.cocoeval import COCOeval
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import SplineTransformer

from conceptlens.failures.detector import own_detections
from conceptlens.failures.predictions import outcomes
from conceptlens.store.folder import StudyFolder

FOLDS, RESAMPLES = 5, 500


def coco_recall(folder, min_score):
    """Each category's recall at IoU 0.5, from pycocotools alone on the original label file."""
    with contextlib.redirect_stdout(io.StringIO()):
        truth = Labels(COCO)
        images = {image["file_name"]: id for id, image in truth.imgs.items()}
        categories = {category["name"]: id for id, category in sorted(truth.cats.items())}
        results = [
            {"image_id": images[each.image], "category_id": categories[each.concept], "score": each.score}
            | {"bbox": [each.x, each.y, each.width, each.height]}
            for each in own_detections(folder).table.itertuples()
            if each.score >= min_score and each.concept in categories
        ]
        evaluation = COCOeval(truth, truth.loadRes(results), "bbox")
        evaluation.params.iouThrs, evaluation.params.areaRng = np.array([0.5]), [[0, np.inf]]
        evaluation.evaluate()
        evaluation.accumulate()
    recall = pd.Series(evaluation.eval["recall"][0, :, 0, -1], categories)
    return recall[recall >= 0]


def agreement(folder, min_score):
    matched = outcomes(folder, "model", min_score)
    ours = 1 - matched.objects.groupby("concept")["missed"].mean()
    theirs = coco_recall(folder, matched.min_score)
    return {
        "Score from": matched.min_score,
        "Objects": len(matched.objects),
        "Mean recall": ours.mean(),
        "pycocotools": theirs.mean(),
        "Categories that differ": f"{(~((ours - theirs).abs() < 1e-12)).sum()} of {len(theirs)}",
    }


def held_out(features, missed, images):
    """Each object's chance of a miss, from a model that saw no object of its image, not even to choose C."""
    chances = np.empty(len(missed))
    for train, test in GroupKFold(FOLDS, shuffle=True, random_state=0).split(features, groups=images):
        model = LogisticRegression(solver="newton-cg")
        search = GridSearchCV(model, {"C": [0.03, 0.3, 3]}, scoring="neg_log_loss", cv=GroupKFold(3))
        search.fit(features[train], missed[train], groups=images[train])
        chances[test] = search.predict_proba(features[test])[:, 1]
    return chances


def prediction(folder, objects):
    missed, images = objects["missed"].to_numpy(), pd.factorize(objects["image"])[0]
    size = 10 * SplineTransformer(n_knots=4).fit_transform(np.log(objects[["area"]].to_numpy()))
    concept = pd.get_dummies(objects["concept"]).to_numpy(float)
    features = {"size": size, "size and concept": np.hstack([size, concept])}
    for layer in folder.layers:
        loces = np.nan_to_num(folder.fits(layer).vectors[objects["row"]])
        features |= {f"LoCE, {layer}": loces, f"size and LoCE, {layer}": np.hstack([size, loces])}
    chances = {name: held_out(each, missed, images) for name, each in features.items()}

    count = images.max() + 1
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), RESAMPLES)[:, images]
    resampled = {
        name: np.array([roc_auc_score(missed, each, sample_weight=weight) for weight in weights])
        for name, each in chances.items()
    }
    return [
        {
            "Predictor": name,
            "AUROC": roc_auc_score(missed, each),
            "95% interval": "{:.3f} to {:.3f}".format(*np.quantile(resampled[name], [0.025, 0.975])),
            "Against size": "{:+.3f} to {:+.3f}".format(
                *np.quantile(resampled[name] - resampled["size"], [0.025, 0.975])
            ),
        }
        for name, each in chances.items()
    ]


if __name__ == "__main__":
    folder = StudyFolder(study("detr"))
    table([agreement(folder, min_score) for min_score in (0.0, 0.5, None)])
    objects = outcomes(folder, "model").objects.query("row >= 0")
    alone = objects[~objects["row"].duplicated(keep=False)]
    for title, part in (("All objects", objects), ("Objects that are alone in their sample", alone)):
        print(f"{title}: {len(part):,}, {part['missed'].mean():.1%} missed\n")
        table(prediction(folder, part))
