"""The table of layers: which to trust, and which do worse than an earlier one."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from conceptlens.analysis import scores
from conceptlens.analysis.clusters import Clusters, adaptive_clusters
from conceptlens.analysis.metrics import absolute_separation
from conceptlens.analysis.space import Space, Spaces
from conceptlens.stats.intervals import MUTUAL, p_positive
from conceptlens.stats.significance import ENOUGH, PREMISE, significant

NOTICEABLE = 0.03  # of precision


def layer_ranking(spaces: Spaces, clusters: Mapping[str, Clusters | None] | None = None) -> pd.DataFrame:
    """`clusters` are each layer's `adaptive_clusters`, where the caller has them already."""
    lines = []
    for layer in spaces.folder.layers:
        space, too_small = spaces[layer], int(spaces.too_small(layer).sum())
        cut = adaptive_clusters(space) if clusters is None else clusters[layer]
        lines.append(
            {
                "layer": layer,
                "rank": spaces.ranked.index(layer) + 1,
                "samples": len(spaces.labels),
                "failed": len(spaces.labels) - len(space) - too_small,
                "too_small": too_small,
                **scores.columns(
                    {**scores.overall(space), "purity": cut.purity if cut else scores.UNDEFINED}
                ),
                "clusters": cut.count if cut else 0,
                "separation": scores.mean(absolute_separation(space.pairs, space.labels)),
                "worse_than": _better_earlier(space),
                "k": spaces.k,
                "distance": spaces.distance,
            }
        )
    return pd.DataFrame(lines)


def _better_earlier(space: Space) -> str | None:
    """The best earlier layer that beats this one beyond doubt, sample by sample."""
    spaces, folder = space.spaces, space.folder
    layers = folder.layers[:-1] if folder.manifest.settings.get("combine") else folder.layers
    if space.layer not in layers:
        return None
    earlier, tests = layers[: layers.index(space.layer)], len(layers) * (len(layers) - 1) / 2
    for layer in spaces.ranked[: spaces.ranked.index(space.layer)]:
        if layer in earlier and scores.learned(spaces[layer]):
            lead = spaces[layer].spread(spaces[layer].precision) - space.spread(space.precision)
            enough = len(np.unique(spaces.groups[~np.isnan(lead)])) >= ENOUGH
            sure = significant(p_positive(lead, spaces.groups, MUTUAL), PREMISE, tests)
            if enough and sure and scores.mean(lead) >= NOTICEABLE:
                return layer
    return None
