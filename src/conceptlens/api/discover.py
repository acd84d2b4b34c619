"""Concepts without masks: discovered in a classifier, or trained from folders of examples."""

from pathlib import Path
from typing import Any, Unpack

from conceptlens.api.discovered import DiscoveredDictionary, Discovery, open_discovery
from conceptlens.api.public import public
from conceptlens.concepts.cavs import Cavs, fit_cavs
from conceptlens.concepts.discovery.request import discover_into
from conceptlens.models.network import open_network
from conceptlens.options.concepts import CavOptions, DiscoverOptions
from conceptlens.options.declare import pick
from conceptlens.options.model import ModelOptions
from conceptlens.outputs import PAGE, Output
from conceptlens.report.dictionary import write_dictionary_report
from conceptlens.report.discovery import write_report
from conceptlens.store import discovery as store
from conceptlens.store.manifest import ModelRecord, model_name


@public
def discover(
    model: Any, folder: Path | str, out: Path | str, *, layer: Any, **options: Unpack[DiscoverOptions]
) -> Discovery | DiscoveredDictionary:
    """Finds, ranks and names the concepts that a classifier uses in a layer. The results go into `out`.

    With `method="dictionary"`, it factorises the layer instead, which is quick and takes any model.

    Called again with the same model, images and settings, it keeps the concepts and only names them anew.

    Args:
        model: An `nn.Module`, or a string such as `timm:resnet50.a1_in1k`.
        folder: Class folders, or unlabelled images, whose labels are then the model's predictions.
        layer: A name or a module.
        options: The flags of `conceptlens discover`. `classes` may also be a list of names, or a map from
            folders to logits.
    """
    found = discover_into(Path(out), model, Path(folder), layer, options)
    page = Output(Path(out) / store.REPORT, PAGE, options.get("overwrite"))
    if isinstance(found.record, store.DictionaryRecord):
        write_dictionary_report(found.record, found.descriptions, page, found.names_missing)
    else:
        write_report(found.record, found.descriptions, page, found.names_missing)
    return open_discovery(out)


@public
def cavs(
    model: Any,
    folder: Path | str,
    out: Path | str | None = None,
    *,
    layer: Any,
    negatives: Path | str | None = None,
    seed: int = 0,
    overwrite: bool = False,
    **options: Unpack[CavOptions],
) -> Cavs:
    """Trains one CAV for each subfolder of example images, in the order of their names.

    Args:
        folder: A subfolder for each concept or class, or, with `negatives`, the images of one concept.
        out: A `.npy` file for the vectors, as `describe` reads it.
        negatives: Images that show none of the concepts. By default each is set against the others.
    """
    output = None if out is None else Output(out, (".npy",), overwrite, [options.get("weights")])
    others = None if negatives is None else Path(negatives)
    with open_network(model, native_size=True, **pick(options, ModelOptions)) as network:
        record = ModelRecord.of(model_name(model), network)
        found = fit_cavs(network, record, network.layer_name(layer), Path(folder), others, seed, options)
    if output:
        with output.writing() as temporary:
            store.save_vectors(temporary, found.filters)
    return found
