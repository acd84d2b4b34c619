"""Finds a study's samples by words."""

from collections.abc import Sequence

import numpy as np
from pandas import DataFrame

from conceptlens.data.dataset import Tally
from conceptlens.data.text import clean_name
from conceptlens.errors import ConceptLensError
from conceptlens.naming.encoder import Encoder, as_encoder
from conceptlens.naming.sample_crops import embed_samples
from conceptlens.options.declare import among
from conceptlens.progress import note
from conceptlens.store.folder import StudyFolder


def search(
    folder: StudyFolder,
    text: str,
    *,
    top: int = 10,
    concepts: Sequence[str] | str | None = None,
    encoder: Encoder | str | None = None,
    device: str | None = None,
) -> DataFrame:
    """The samples whose crops are nearest to `text`, by cosine, best first and indexed by their rows."""
    if not text.strip():
        raise ConceptLensError('The text is empty. Say what to look for, such as "a dog on a sofa".')
    if top < 1:
        raise ConceptLensError(f"top must be at least 1, not {top}.")
    model, tally = as_encoder(encoder, device), Tally()
    rows, embeddings = embed_samples(folder, _rows_of(folder, concepts), model, tally)
    for line in tally.lines():
        note(line)
    if not len(rows):
        raise ConceptLensError(
            f"None of the images is in {folder.root} as it was fitted. Run the study's `conceptlens fit` "
            "command again, with the place where they are now."
        )
    scores = embeddings @ model.words([clean_name(text)]).embeddings[0].astype(np.float32)
    best = np.argsort(-scores, kind="stable")[:top]
    found = folder.samples.iloc[rows[best]].assign(score=scores[best], id=folder.ids(rows[best]))
    return found[["image", "concept", "score", "annotation_ids", "box", "id"]].rename_axis("row")


def _rows_of(folder: StudyFolder, concepts: Sequence[str] | str | None) -> np.ndarray:
    labels = folder.samples["concept"]
    known = sorted(labels.unique())
    wanted = [clean_name(name) for name in ([concepts] if isinstance(concepts, str) else concepts or known)]
    return np.flatnonzero(labels.isin(among(wanted, known, "concept")))
