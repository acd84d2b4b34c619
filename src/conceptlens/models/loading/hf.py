"""`hf:REPO_OR_FOLDER`: vision models of the transformers library."""

import copy
import os
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.failures import explained
from conceptlens.models.loading import fine_tuning, weights
from conceptlens.models.loading.fine_tuning import Size
from conceptlens.models.loading.weights import State


@contextmanager
def quiet() -> Iterator[None]:
    """Holds back transformers' own bars and remarks."""
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()


@contextmanager
def _without_conversion() -> Iterator[None]:
    """Given the name of a repository with only .bin weights, transformers would send it to a web service
    that converts them, also when it loads them from the cache."""
    switch = "DISABLE_SAFETENSORS_CONVERSION"
    before, os.environ[switch] = os.environ.get(switch), "1"
    try:
        yield
    finally:
        if before is None:
            del os.environ[switch]
        else:
            os.environ[switch] = before


def from_pretrained(kind: Any, name: str, **options: Any) -> Any:
    """Calls a transformers class's method of that name: on the cache first, and without a conversion."""
    with _without_conversion():
        try:
            with quiet():
                return kind.from_pretrained(name, local_files_only=True, **options)
        except OSError:
            return kind.from_pretrained(name, **options)


def load(name: str, state: State | None, untrained: bool, size: Size | None) -> nn.Module:
    import transformers

    with explained(f"Cannot load hf:{name}", "Check the name and the connection, or give a model's folder."):
        config = from_pretrained(transformers.AutoConfig, name, trust_remote_code=False)
        kind = getattr(transformers, (config.architectures or [""])[0], None)
        kind = kind or transformers.MODEL_MAPPING[type(config)]
        if state is None and untrained:
            return kind(config)
        if state is None:
            model, report = from_pretrained(kind, name, config=config, output_loading_info=True)
    if state is not None:
        with explained(f"Cannot load the checkpoint into hf:{name}"), _without_conversion(), quiet():
            model, report = _fine_tuned(kind, config, state, size)
        vars(model)["name_or_path"] = name  # where its processor is
    if missing := sorted(key for key in report["missing_keys"] if "pooler." not in key):
        raise ConceptLensError(
            f"The checkpoint lacks {len(missing)} weights of hf:{name} ({', '.join(missing[:3])}), which "
            "would be random. Name the architecture that it was trained with."
        )
    with torch.no_grad():
        for key in report["missing_keys"]:  # an unused pooler must not make each load another model
            model.get_parameter(key).zero_()
    return model


def _fine_tuned(kind: Any, config: Any, state: State, size: Size | None) -> tuple[nn.Module, dict[str, Any]]:
    """Through transformers, which knows the names that weights had in its earlier releases."""
    empty = _without_values(kind, config)
    state = _with_plain_classifier(weights.renamed(state, empty), empty)
    _fit_config(kind, config, state, empty, size)
    model, report = kind.from_pretrained(
        None, config=config, state_dict=state, output_loading_info=True, ignore_mismatched_sizes=True
    )
    reshaped = {key: (tuple(saved), tuple(own)) for key, saved, own in sorted(report["mismatched_keys"])}
    surplus = [] if report["missing_keys"] else sorted(report["unexpected_keys"])
    if found := weights.Differences([], surplus, reshaped):
        raise found.error()
    return model, report


def _without_values(kind: Any, config: Any) -> nn.Module:
    with torch.device("meta"):
        return kind(config)


def _with_plain_classifier(state: State, empty: nn.Module) -> State:
    """Takes a linear layer out of a head such as Sequential(Dropout, Linear)."""
    layers = {key.rpartition(".")[0] for key in state if key.startswith("classifier.")}
    if len(layers) != 1 or not isinstance(getattr(empty, "classifier", None), nn.Linear):
        return state
    return fine_tuning.move_layer(state, layers.pop(), "classifier")


def _fit_config(kind: Any, config: Any, state: State, empty: nn.Module, size: Size | None) -> None:
    """The checkpoint decides the numbers of classes and of input channels, and a transformer's input size."""
    found = weights.differences(state, empty)
    outputs = [saved[0] - own[0] for saved, own in found.reshaped.values() if saved[1:] == own[1:]]
    if outputs and config.num_labels + outputs[-1] > 0:  # a detector has one more, for "no object"
        config.num_labels += outputs[-1]
    first = next((key for key, each in empty.named_modules() if isinstance(each, nn.Conv2d)), "")
    if getattr(config, "num_channels", None) == 3:
        config.num_channels = fine_tuning.input_channels(state, empty, first)

    def compare_at(size: Size) -> weights.Differences:
        sized = copy.deepcopy(config)
        sized.image_size = size[0] if size[0] == size[1] else list(size)
        return weights.differences(state, _without_values(kind, sized))

    side, patch = getattr(config, "image_size", None), getattr(config, "patch_size", None)
    if side and isinstance(patch, int):
        native = (side, side) if isinstance(side, int) else tuple(side)
        if trained := fine_tuning.trained_size(found, compare_at, native, patch, size):
            config.image_size = trained[0] if trained[0] == trained[1] else list(trained)
