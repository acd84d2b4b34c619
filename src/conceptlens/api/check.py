"""A trial before a long run."""

import tempfile
from pathlib import Path
from typing import Any

from conceptlens.api.arguments import Names, concept_names, listed, sort_options
from conceptlens.data.formats import open_dataset
from conceptlens.loce.fitting.check import Check, check_run
from conceptlens.loce.settings import Settings
from conceptlens.models.network import open_network
from conceptlens.report.contact_sheet import check_png, contact_sheet, save_png


def check(
    model: Any,
    data: Any,
    picture: Path | str | None = None,
    *,
    layers: Names = None,
    concepts: Names = None,
    **options: Any,
) -> Check:
    """Counts what `fit` would find and skip, and estimates its time. It takes `fit`'s options.

    The PNG file `picture` gets a contact sheet with mask and grid over a few images.
    """
    settings, data_options, model_options = sort_options(options)
    if picture:
        check_png(Path(picture))
    with tempfile.TemporaryDirectory() as spool:
        dataset = open_dataset(data, spool=Path(spool), **data_options)
        with open_network(model, **model_options) as network:
            chosen = listed(layers, "layers"), concept_names(concepts)
            result = check_run(network, dataset, Settings(**settings), *chosen)
    if picture:
        save_png(contact_sheet(result.trials, result.layers[0]), Path(picture))
    return result
