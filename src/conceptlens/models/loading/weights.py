"""Puts a checkpoint's weights into a model. Every one must find its place, and every place its weight."""

import re
from collections import Counter, OrderedDict
from collections.abc import Collection
from dataclasses import dataclass

from torch import Tensor, nn

from conceptlens.errors import ConceptLensError
from conceptlens.progress import note

State = dict[str, Tensor]

#: What the wrappers that average a model's weights save beside them.
_AVERAGING_STATE = re.compile(r"n_averaged|steps?|initted|decay|num_updates|ema_[^.]+")
#: Weights whose shape follows from the size of the input.
DEPENDS_ON_SIZE = re.compile("pos_embed|position_embed|rel_pos|relative_position|mlp_tokens")


def is_average(entry: str) -> bool:
    """Whether an entry's name says that it holds a moving average of the weights."""
    return bool(re.search("(?<![a-z])(ema|swa|avg|averaged?)(?![a-z])", entry.lower()))


def _unwrapped(key: str) -> str:
    return ".".join(part for part in key.split(".") if part not in ("module", "_orig_mod"))


def _prefix(keys: Collection[str], own: Collection[str]) -> str:
    """What stands before the model's own names in most keys."""
    starts = [(key, i) for key in keys for i in range(len(key)) if i == 0 or key[i - 1] == "."]
    ranked = Counter(key[:i] for key, i in starts if key[i:] in own).most_common()
    best = [prefix for prefix, count in ranked if count == ranked[0][1]] or [""]
    trained = [prefix for prefix in best if not is_average(prefix)] or best
    if usual := [prefix for prefix in ("", "model.") if prefix in trained]:
        return usual[0]
    if len(trained) > 1:
        entries = [prefix.removesuffix(".") for prefix in trained]
        raise ConceptLensError(
            f"Cannot tell where the weights are: the checkpoint holds several models, under "
            f"{' and '.join(entries)}. Choose one, as in --weights FILE:{entries[0]}"
        )
    return trained[0]


def renamed(state: State, model: nn.Module) -> State:
    """Takes off what wrappers put before the model's own names, such as `module.` or `model.`."""
    own = {_unwrapped(key): key for key in model.state_dict()}
    state = {_unwrapped(key): value for key, value in state.items()}
    prefix = _prefix(state, own)
    inside = {key.removeprefix(prefix): value for key, value in state.items() if key.startswith(prefix)}
    # Not the class weights of a loss, and the like.
    if outside := [key for key, value in state.items() if not key.startswith(prefix) and value.ndim > 1]:
        note(
            f"Loading the checkpoint's weights under {prefix.removesuffix('.')!r}, and not "
            f"{len(outside)} others ({', '.join(outside[:3])})."
        )
    return {
        own.get(key, key): value
        for key, value in inside.items()
        if key in own or not (_AVERAGING_STATE.fullmatch(key) or _is_averaged_copy(key, own))
    }


def _is_averaged_copy(key: str, own: Collection[str]) -> bool:
    entry, _, rest = key.partition(".")
    return is_average(entry) and (rest in own or bool(_AVERAGING_STATE.fullmatch(rest)))


@dataclass(frozen=True)
class Differences:
    """Between a model's weights and a checkpoint's. True if there are any."""

    missing: list[str]
    surplus: list[str]
    #: For each name, the shape in the checkpoint and that in the model.
    reshaped: dict[str, tuple[tuple[int, ...], tuple[int, ...]]]

    def __bool__(self) -> bool:
        return bool(self.missing or self.surplus or self.reshaped)

    def error(self) -> ConceptLensError:
        kinds = {
            "missing": self.missing,
            "not in the model": self.surplus,
            "of another shape": [f"{key} {saved} for {own}" for key, (saved, own) in self.reshaped.items()],
        }
        told = [f"{len(keys)} {kind} ({', '.join(keys[:3])})" for kind, keys in kinds.items() if keys]
        return ConceptLensError(
            f"The checkpoint does not fit the model. Weights: {'; '.join(told)}. {self._advice()}"
        )

    def _advice(self) -> str:
        surplus, shapes = " ".join(self.surplus), list(self.reshaped.values())
        if "zero_point" in surplus:
            return "It is quantised. Give the checkpoint from before the quantisation."
        if "lora_" in surplus:
            return "It holds LoRA adapters. Merge them into the model, and save that."
        if "weight_orig" in surplus and "weight_mask" in surplus:
            return "It holds pruning masks. Apply them with torch.nn.utils.prune.remove, and save it again."
        if shapes and not self.missing and not self.surplus:
            if all(DEPENDS_ON_SIZE.search(key) for key in self.reshaped):
                return "It was trained at another input size. Build the model for that in a file.py:factory."
            if len(shapes) <= 2 and all(saved[1:] == own[1:] for saved, own in shapes):
                return "It was trained with another number of outputs. Build the model with as many."
            (saved, own), *others = shapes
            if not others and len(own) == 4 and (saved[0], saved[2:]) == (own[0], own[2:]):
                return f"It was trained on {saved[1]} input channels. Build the model with as many."
        return "Name the architecture that it was trained with, or build it in a file.py:factory."


def _own_tensors(model: nn.Module) -> State:
    return {key: each for key, each in model.state_dict(keep_vars=True).items() if isinstance(each, Tensor)}


def differences(state: State, model: nn.Module) -> Differences:
    """`state` has the model's names. The step counters of batch normalisation do not matter."""
    own, buffers = _own_tensors(model), dict(model.named_buffers())
    # By tensor, because safetensors keeps only one name of tied weights.
    given = {id(own[key]) for key in state if key in own}
    return Differences(
        [key for key, each in own.items() if id(each) not in given and "num_batches_" not in key],
        [key for key in state if key not in own and key not in buffers and "num_batches_" not in key],
        {
            key: (tuple(state[key].shape), tuple(each.shape))
            for key, each in own.items()
            if key in state and "num_batches_" not in key and not nn.parameter.is_lazy(each)
            if state[key].shape != each.shape
        },
    )


def load(state: State, model: nn.Module) -> None:
    state, own = renamed(state, model), _own_tensors(model)
    if found := differences(state, model):
        raise found.error()
    given = {id(own[key]): value for key, value in state.items() if key in own}
    # Assigned, so that a borrowed model's tensors stay as they are; copied, so that the file may change.
    values = OrderedDict(
        (key, state.get(key, given[id(each)]).clone()) for key, each in own.items() if id(each) in given
    )
    # The versions of the model's modules, without which MNASNet refuses any weights.
    vars(values)["_metadata"] = getattr(model.state_dict(), "_metadata", None)
    model.load_state_dict(values, strict=False, assign=True)
