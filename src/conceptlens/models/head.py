"""The rest of a classifier, from a layer's grids to the logits."""

from dataclasses import dataclass

import torch
from torch import Tensor

from conceptlens.errors import ConceptLensError
from conceptlens.models.catalogue import Tap
from conceptlens.models.network import Network
from conceptlens.models.predictions.classes import logits_in
from conceptlens.models.tape import Dependence, Recorder, Tape
from conceptlens.models.taps import tapped
from conceptlens.progress import note

#: How many other layers are tried for the message of a refusal.
_TRIES = 12


@dataclass(frozen=True, eq=False)
class Head:
    """Differentiable and frozen. It replays the functions after the layer, so the front never runs."""

    network: Network
    tap: Tap
    tape: Tape
    #: 1 × tokens × C. Tokens that are in no cell, such as a class token, keep these values.
    filler: Tensor

    def __call__(self, grids: Tensor) -> Tensor:
        layout = self.tap.layout
        if grids.shape[1:] != (layout.channels, *layout.cells.shape):
            expected = "×".join(map(str, (layout.channels, *layout.cells.shape)))
            raise ConceptLensError(f"Expected grids of B×{expected}, not {tuple(grids.shape)}.")
        with self.network.autocast():
            output = layout.output(layout.scattered(grids, self.filler))
            if output.ndim == 3 or self.network.feed.memory_format == torch.contiguous_format:
                output = output.contiguous()
            return self.tape.play(output, len(grids))


def _record(network: Network, tap: Tap, images: int) -> tuple[Tape | None, Tensor, Tensor]:
    """The tape, if the logits depend on the image through the layer alone; the layer's output; the logits."""
    pixels, seen = network.feed.pixels(network.feed.patterns(images)), []
    recorder = Recorder(pixels)

    def cut(_: Tap, output: Tensor) -> None:
        copy = output.clone()
        seen.append((recorder.note(output, Dependence.CUT), copy))

    with torch.no_grad(), tapped([tap], cut), recorder:
        logits = logits_in(network.feed.call(pixels), images)
    (start, output), (dependence, end) = seen[0], recorder.known[logits]
    return Tape(recorder.calls, start, end).pruned() if dependence == Dependence.CUT else None, output, logits


def _alternative(network: Network, tap: Tap) -> str:
    """The blocks around a bypassed layer are the likeliest to carry everything."""
    taps = network.catalogue.taps
    around = [
        name
        for name, each in taps.items()
        if tap.output.module_name.startswith(f"{each.output.module_name}.")
    ]
    for name in [*around, *reversed(network.default_layers())][:_TRIES]:
        if _record(network, taps[name], 1)[0]:
            return f"Choose a whole block, such as {name}."
    return "Choose a layer that everything passes through."


def _replays(tape: Tape, output: Tensor, logits: Tensor) -> bool:
    try:
        replayed = tape.play(output.clone(), len(logits))
        return torch.allclose(replayed, logits, atol=1e-3 * float(logits.abs().max()))
    except RuntimeError:
        return False


def head(network: Network, layer: str) -> Head:
    tap = network.catalogue.tap(layer)
    at_two = _record(network, tap, 2)[0]
    if at_two is None:
        raise ConceptLensError(
            f"A skip connection or another branch bypasses {layer!r}, so its grid alone does not decide the "
            f"logits. {_alternative(network, tap)}"
        )
    at_three, output, logits = _record(network, tap, 3)
    tape = None if at_three is None else at_two.for_any_batch(at_three)
    if tape is None or not _replays(tape, output, logits):
        raise ConceptLensError(
            f"After {layer!r} the model takes other steps for other inputs. Choose a later layer."
        )
    tokens = tap.layout.tokens(output)
    rest = Head(network, tap, tape, tokens.mean(0, keepdim=True))

    if tokens.shape[1] > len(tap.layout.cells.unique()):
        with torch.no_grad():
            first, _, last = rest(tap.layout.grid(output))
        if torch.allclose(first, last, rtol=0, atol=1e-5 * float(logits.abs().max())):
            raise ConceptLensError(
                f"After {layer!r} the model reads only its class token, which bypasses the grid. Choose an "
                "earlier block."
            )
        note(f"{layer}: what is outside the grid, such as a class token, is held constant.")
    return rest
