"""The methods of `Study` that find the model's shortcuts and repair them."""

from pathlib import Path
from typing import Unpack

import pandas as pd

from conceptlens.api.base import StudyBase
from conceptlens.api.public import public
from conceptlens.concepts.shortcuts.repaired import Repair
from conceptlens.concepts.shortcuts.result import Shortcuts
from conceptlens.concepts.shortcuts.study import find_shortcuts, repair_shortcut
from conceptlens.options.declare import pick
from conceptlens.options.shortcuts import RepairOptions, ShortcutOptions


class ShortcutSearch(StudyBase):
    @public
    def shortcut_search(self, **options: Unpack[ShortcutOptions]) -> Shortcuts:
        """Finds what drives a class without showing it, and tests that by editing images.

        It takes up to four passes of the model. The study keeps the result, and its next report shows it.
        """
        chosen = pick({"model": self.model, **pick(options, ShortcutOptions)}, ShortcutOptions)
        found = find_shortcuts(self.folder, chosen, self.spaces.seed, self.spaces.settings.group_by)
        vars(self).pop("_default_results", None)
        return found

    @public
    def shortcuts(self, **options: Unpack[ShortcutOptions]) -> pd.DataFrame:
        """A line for each shortcut of `shortcut_search`: the confirmed ones first, and then by effect."""
        return self.shortcut_search(**options).table()

    @public
    def repair(self, shortcut: str, out: Path | str, **options: Unpack[RepairOptions]) -> Repair:
        """Writes weights that do without a confirmed shortcut, or edited images to train on.

        Args:
            shortcut: Its id, from `shortcuts`.
            out: A `.safetensors` file for a classifier's weights, or a folder for the images.
        """
        chosen = pick({"model": self.model, **pick(options, RepairOptions)}, RepairOptions)
        group_by = self.spaces.settings.group_by
        return repair_shortcut(self.folder, shortcut, Path(out), chosen, self.spaces.seed, group_by)
