"""With 5% of TrashNet in wrong folders: the label check against cleanlab, on the same vectors and folds.

Cleanlab gets the out-of-fold probabilities of a logistic regression, at its best penalty and its best score.
"""

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from cleanlab.rank import get_label_quality_scores
from common import study, table
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score
from sklearn.model_selection import PredefinedSplit, cross_val_predict

import conceptlens as cl
from conceptlens.analysis.distances import unit
from conceptlens.audit.labels import LIKELY, StudyLabels
from conceptlens.audit.vectors import VectorJudge

SEEDS, MOVED = 10, 0.05
PENALTIES = (1, 10, 100)  # scikit-learn's C
SCORES = ("self_confidence", "normalized_margin", "confidence_weighted_entropy")

spaces = cl.open_study(study("trashnet")).spaces
space, count = spaces[None], len(spaces.concepts)
vectors, folds = unit(space.vectors), StudyLabels(spaces).folds[spaces.image_numbers[space.rows]]


def measures(moved: np.ndarray, scores: np.ndarray, flagged: np.ndarray) -> dict:
    return {
        "AP": average_precision_score(moved, scores),
        "flagged": flagged.sum(),
        "of them moved": moved[flagged].mean(),
        "of the moved flagged": flagged[moved].mean(),
    }


runs = []
for seed in range(SEEDS):
    rng, labels = np.random.default_rng(seed), space.labels.copy()
    moved = rng.permutation(len(labels)) < MOVED * len(labels)
    labels[moved] = (labels[moved] + rng.integers(1, count, moved.sum())) % count
    log_odds, _ = VectorJudge.fit(vectors, labels, folds, np.arange(count))(vectors, labels, folds)
    runs.append({"method": "conceptlens", **measures(moved, log_odds, expit(log_odds) >= LIKELY)})
    for penalty in PENALTIES:
        model = LogisticRegression(C=penalty, max_iter=300)
        probabilities = cross_val_predict(
            model, vectors, labels, cv=PredefinedSplit(folds), method="predict_proba"
        )
        flagged = find_label_issues(labels, probabilities, n_jobs=1)
        for score in SCORES:
            quality = get_label_quality_scores(labels, probabilities, method=score)
            runs.append({"method": f"cleanlab, C={penalty}, {score}", **measures(moved, -quality, flagged)})
means = pd.DataFrame(runs).groupby("method").mean().sort_values("AP", ascending=False).reset_index()
rival = means["method"] != "conceptlens"
table(pd.concat([means[~rival], means[rival].head(1)]).to_dict("records"))
