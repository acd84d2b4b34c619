"""ConceptSHAP of 8 concepts: one decoder trained on random subsets, against one refitted for each subset.

Both get the steps that `discover` gives them. Times are CPU seconds. Name a classifier: `cifar10` or `mnist`.
"""

import sys
import time

import numpy as np
import torch
from classifiers import classifier, load
from common import table
from scipy.stats import spearmanr

from conceptlens.concepts.discovery.completeness import Scale
from conceptlens.concepts.discovery.search import find_concepts, search_space
from conceptlens.concepts.discovery.shapley import concept_shap
from conceptlens.concepts.discovery.task import Task, split_rows

STEPS = 300


@torch.no_grad()
def task_of(name):
    net = classifier(name)
    images, labels = load(net.held_out, net.size)
    net.model.requires_grad_(False)
    if name == "cifar10":
        front, head = net.model.forward_features, net.model.forward_head
    else:
        front, head = net.model[:-1], net.model.head
    grids = torch.cat([front(batch) for batch in images.split(50)])
    return Task(grids, head(grids), labels, head, split_rows(labels))


def main(name):
    task = task_of(name)
    model, scale = find_concepts(task, search_space(10, count=[8]), STEPS).model, Scale.of(task)
    results = {}
    for refit in (False, True):
        start = time.process_time()
        values = concept_shap(model, task, STEPS, 1024, refit)
        by_class = np.concatenate(
            [values[scale.labels == label].mean(0) for label in np.unique(scale.labels)]
        )
        results[refit] = time.process_time() - start, values.mean(0), by_class
    (fast, *masked), (slow, *refitted) = results.values()
    table(
        [
            {"concept": row, "masked": masked[0][row], "refitted": refitted[0][row]}
            for row in range(len(masked[0]))
        ]
    )
    print(f"{name}, last block: {fast:.1f} s against {slow:.1f} s, {slow / fast:.1f}× faster")
    print(f"Spearman overall {spearmanr(masked[0], refitted[0])[0]:.3f}")
    print(f"Pearson over every class's values {np.corrcoef(masked[1], refitted[1])[0, 1]:.3f}")


if __name__ == "__main__":
    main(sys.argv[1] if sys.argv[1:] else "cifar10")
