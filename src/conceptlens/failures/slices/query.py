"""A slice as a query: a small JSON file with which `similar` ranks unlabelled images."""

import json
from dataclasses import asdict, dataclass
from pathlib import Path

from conceptlens.errors import ConceptLensError

KIND = "conceptlens slice"


@dataclass(frozen=True)
class SliceQuery:
    title: str
    samples: list[str]  # the ids of its most typical members
    concept: str | None
    measure: str | None  # of the trait that defines it, such as "image brightness"
    sign: int  # 1 if its members have much of that, and −1 if little

    def json(self) -> str:
        return json.dumps({"kind": KIND, **asdict(self)}, indent=1)

    @classmethod
    def read(cls, path: Path) -> "SliceQuery":
        try:
            content = json.loads(path.read_bytes())
        except ValueError:
            content = None
        match content:
            case {
                "kind": kind,
                "title": str(title),
                "samples": list(samples),
                "concept": str() | None as concept,
                "measure": str() | None as measure,
                "sign": 1 | -1 as sign,
            } if kind == KIND:
                return cls(title, list(map(str, samples)), concept, measure, sign)
        raise ConceptLensError(f"{path} is no slice's query. Download one from the report's weak spots.")
