"""`hf:REPO_OR_FOLDER`: vision models of the transformers library."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch import nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.failures import explained
from conceptlens.models.loading import checkpoints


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


def _cached_first(fetch: Callable[..., Any], name: str, **options: Any) -> Any:
    try:
        with quiet():
            return fetch(name, local_files_only=True, **options)
    except OSError:
        return fetch(name, **options)


def load(name: str, state: checkpoints.State | None, untrained: bool) -> nn.Module:
    import transformers

    with explained(f"Cannot load hf:{name}", "Check the name and the connection, or give a model's folder."):
        config = _cached_first(transformers.AutoConfig.from_pretrained, name, trust_remote_code=False)
        kind = getattr(transformers, (config.architectures or [""])[0], None)
        kind = kind or transformers.MODEL_MAPPING[type(config)]
        if state is None and untrained:
            return kind(config)
        if state is None:
            model, report = _cached_first(kind.from_pretrained, name, config=config, output_loading_info=True)
        else:
            model, report = _fine_tuned(kind, config, state)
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


def _fine_tuned(kind: Any, config: Any, state: checkpoints.State) -> tuple[nn.Module, dict[str, Any]]:
    """Through transformers, which knows the names that weights had in its earlier releases."""
    with torch.device("meta"):
        empty = kind(config)
    state, own = checkpoints.renamed(state, empty), empty.state_dict()
    resized = [key for key in state if key in own and state[key].shape[:1] != own[key].shape[:1]]
    if resized and (classes := config.num_labels + len(state[resized[-1]]) - len(own[resized[-1]])) > 0:
        config.num_labels = classes
    with quiet():
        model, report = kind.from_pretrained(None, config=config, state_dict=state, output_loading_info=True)
    if not report["missing_keys"] and (extra := sorted(report["unexpected_keys"])):
        raise ConceptLensError(
            f"The checkpoint has {len(extra)} weights that the model has not ({', '.join(extra[:3])}). "
            "Name the architecture that it was trained with."
        )
    return model, report
