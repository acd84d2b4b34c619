"""Do LoCEs predict which objects DETR misses, beyond what their size says?"""

import numpy as np
import pandas as pd
from common import study, table
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.preprocessing import SplineTransformer

from conceptlens.failures.study import evaluation_of
from conceptlens.store.folder import StudyFolder

FOLDS, RESAMPLES = 5, 500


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
    objects = evaluation_of(folder, {"predictions": "model"}).objects.query("row >= 0")
    alone = objects[~objects["row"].duplicated(keep=False)]
    for title, part in (("All objects", objects), ("Objects that are alone in their sample", alone)):
        print(f"{title}: {len(part):,}, {part['missed'].mean():.1%} missed\n")
        table(prediction(folder, part))
