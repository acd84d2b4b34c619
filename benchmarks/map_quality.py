"""The package's UMAP against umap-learn (`pip install umap-learn`), on real LoCEs."""

import time

from common import study, table
from sklearn.manifold import trustworthiness

from conceptlens.analysis.distances import neighbours
from conceptlens.analysis.metrics import precision
from conceptlens.analysis.umap import umap
from conceptlens.api.study import Study

K = 10


def reference(vectors):
    from umap import UMAP

    return UMAP(metric="cosine", random_state=0, n_jobs=1).fit_transform(vectors)


lines = []
for name in ("detr", "effnet"):
    space = Study(study(name)).spaces[None]
    for method, embed in {"conceptlens": umap, "umap-learn": reference}.items():
        start = time.process_time()
        coordinates = embed(space.vectors)
        seconds = time.process_time() - start
        on_map = neighbours(coordinates, K, "euclidean")[0]
        lines.append(
            {
                "LoCEs": f"{name} {space.layer}",
                "map": method,
                "trustworthiness": trustworthiness(
                    space.vectors, coordinates, n_neighbors=K, metric="cosine"
                ),
                f"{K} nearest kept": (on_map[:, :, None] == space.pairs.neighbours[:, None, :K])
                .sum(2)
                .mean(),
                "precision@5 on the map": precision(on_map, space.labels, 5).mean(),
                "CPU s (the first with import and compilation)": seconds,
            }
        )
table(lines)
