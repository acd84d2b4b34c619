"""Does `similar --slice` put the right unlabelled images first, from the vectors alone?

A query holds the objects of one alteration in half of COCO's val images. The images to rank are 30 others,
each in a clean and two altered versions.
"""

import numpy as np
from altered_images import versions
from common import WORK, table
from sklearn.metrics import roc_auc_score

from conceptlens.concepts.slice_images import rank_images
from conceptlens.failures.slices.query import SliceQuery
from conceptlens.store.folder import StudyFolder

if __name__ == "__main__":
    objects = versions("coco-val").objects
    folder = StudyFolder(WORK / "altered" / "coco-val-study")
    images = objects.loc[objects["image"] < 30, "path"].unique().tolist()
    names, lines = folder.samples["image"], []
    for kind in ("look", "surroundings", "blur", "darkness"):
        members = names.str.contains(kind) & (names.str[:4].astype(int) >= 100)
        query = SliceQuery(kind, folder.ids(np.flatnonzero(members)), None, None, 1)
        ranked = rank_images(folder, query, images, {})
        right = ranked["image"].str.contains(f"-{kind}")
        first = right.head(right.sum()).sum()
        lines.append(
            {
                "Slice": kind,
                "AUROC": roc_auc_score(right, ranked["score"]),
                "Right among the first n": f"{first} of {right.sum()}",
            }
        )
    table(lines)
