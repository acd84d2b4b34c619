"""What a report shows of the shortcuts, with their downloads."""

import pandas as pd

from conceptlens.concepts.shortcuts.result import Shortcut
from conceptlens.failures.slices.results import as_csv
from conceptlens.findings.kinds.shortcuts import details
from conceptlens.report.page import data_uri
from conceptlens.report.privacy import file_name


class ShownShortcuts:
    details = staticmethod(details)
    listed = 500  # images on the page. The download has them all
    off_object = 20  # classes

    @staticmethod
    def list_address(shortcut: Shortcut) -> str:
        return data_uri(as_csv(pd.DataFrame({"image": list(map(file_name, shortcut.images))})), "text/csv")
