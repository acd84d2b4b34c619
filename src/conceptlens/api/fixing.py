"""The method of `Study` that writes corrected labels."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd

from conceptlens.api.base import StudyBase
from conceptlens.api.public import public

if TYPE_CHECKING:
    from conceptlens.audit.fixing import Fixed


class Fixing(StudyBase):
    @public
    def fix(
        self,
        decisions: Path | str | pd.DataFrame | Sequence[Mapping[str, Any]],
        out: Path | str,
        *,
        as_coco: bool = False,
        overwrite: bool = False,
    ) -> "Fixed":
        """Writes a corrected copy of the labels in their own format, and remembers the rejected suspects.

        Args:
            decisions: The file that the report downloads. Or suspects, all of which count as accepted: rows
                of `suspects()`, a list of them, or a file from `conceptlens suspects --json`.
            out: A folder, which gets the labels and their images. For COCO and CSV, also a file's name.
            as_coco: Whether to write COCO, whatever the labels' format.
        """
        from conceptlens.audit.decisions import parse_decisions, read_decisions
        from conceptlens.audit.fixing import fix

        if isinstance(decisions, str | os.PathLike):
            files, parsed = [Path(decisions)], read_decisions(Path(decisions))
        else:
            entries = decisions.to_dict("records") if hasattr(decisions, "columns") else decisions  # type: ignore
            files, parsed = [], parse_decisions(entries)
        fixed = fix(self.folder, parsed, Path(out), as_coco=as_coco, overwrite=overwrite, inputs=files)
        vars(self).pop("_default_results", None)
        return fixed
