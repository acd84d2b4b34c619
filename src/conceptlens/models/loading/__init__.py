"""A MODEL string → a module. Each source has one file, which imports its library only when it is used."""

import sys
from contextlib import redirect_stdout
from pathlib import Path

from torch import jit, nn

from conceptlens.errors import ConceptLensError
from conceptlens.models.loading import checkpoints, factory, hf, timm, torchvision, ultralytics, weights
from conceptlens.models.loading.fine_tuning import Size

_LIBRARIES = {"timm": timm, "hf": hf, "torchvision": torchvision, "ultralytics": ultralytics}


def absolute(source: str) -> str:
    """The MODEL string that means the same from any folder."""
    library, _, name = source.partition(":")
    if library not in _LIBRARIES:
        return factory.absolute(source)
    path = Path(name).expanduser()
    local = (library == "hf" and path.is_dir()) or (library == "ultralytics" and path.is_file())
    return f"{library}:{path.absolute()}" if local and name else source


def load(source: str, checkpoint: Path | None, untrained: bool, size: Size | None = None) -> nn.Module:
    """With `untrained`, only the architecture matters, and no weights are downloaded.

    `size` is the user's input size. It tells the shape of a transformer that was not trained on squares.
    """
    library, _, name = source.partition(":")
    state = checkpoints.read(checkpoint) if checkpoint else None
    with redirect_stdout(sys.stderr):  # standard output is for results
        if library in _LIBRARIES and name:
            return _LIBRARIES[library].load(name, state, untrained, size)
        if ".py:" in source:
            return factory.load(source, state, untrained)
    raise ConceptLensError(
        f"Cannot tell what model {source!r} is. Give timm:NAME, hf:REPO_OR_FOLDER, torchvision:NAME, "
        "ultralytics:FILE or file.py:factory, and a checkpoint with --weights."
    )


def load_weights(checkpoint: Path, model: nn.Module) -> None:
    """Into a module that the user has built."""
    weights.load(checkpoints.read(checkpoint), model)


def unwrap(model: object) -> nn.Module:
    """The network inside the wrappers for training, compiling and predicting."""
    if not isinstance(model, nn.Module):
        raise ConceptLensError(f"Expected a torch.nn.Module or a MODEL string, not {type(model).__name__}.")
    if isinstance(model, jit.ScriptModule):
        raise ConceptLensError("A TorchScript model hides its layers. Give the module that it was made from.")
    if isinstance(model, nn.DataParallel | nn.parallel.DistributedDataParallel):
        return unwrap(model.module)
    inner = model._modules.get("_orig_mod", ultralytics.inner(model))
    return model if inner is None else unwrap(inner)
