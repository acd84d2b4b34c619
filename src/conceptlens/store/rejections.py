"""The suspects that the user has rejected. They are a decision, so they outlast every refit."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from conceptlens.data.dataset import Box
from conceptlens.errors import ConceptLensError
from conceptlens.files import atomic

NAME = "rejected.json"


@dataclass(frozen=True, slots=True)
class Rejection:
    id: str
    kind: str
    image: str
    concept: str
    box: Box | None  # of a proposal that is about no annotation, and is recognised by its place


def read_rejections(study: Path) -> list[Rejection]:
    path = study / NAME
    if not path.exists():
        return []
    try:
        return [_rejection(**each) for each in json.loads(path.read_bytes())]
    except (ValueError, TypeError, RecursionError) as error:
        raise ConceptLensError(
            f"{path} is damaged ({error}). Restore it, or delete it to see the rejected suspects again."
        ) from error


def _rejection(id: str, kind: str, image: str, concept: str, box: list[float] | None) -> Rejection:
    if box is None:
        return Rejection(str(id), str(kind), str(image), str(concept), None)
    x0, y0, x1, y1 = map(float, box)
    return Rejection(str(id), str(kind), str(image), str(concept), (x0, y0, x1, y1))


def write_rejections(study: Path, rejections: Iterable[Rejection]) -> None:
    lines = ",\n".join(json.dumps(asdict(each)) for each in rejections)
    with atomic(study / NAME) as temporary:
        temporary.write_text(f"[\n{lines}\n]\n", "utf-8")
