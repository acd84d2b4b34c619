"""The path of an HTML page, which a notebook shows as the page."""

import html
import os
from pathlib import PosixPath, WindowsPath


class Page(WindowsPath if os.name == "nt" else PosixPath):  # type: ignore[misc]
    def _repr_html_(self) -> str | None:
        """The page travels inside the cell, so that it shows where the notebook cannot reach the file."""
        if self.suffix != ".html" or not self.is_file():
            return None
        content = html.escape(self.read_text("utf-8"))
        return f'<iframe srcdoc="{content}" style="width: 100%; height: 800px; border: 0"></iframe>'
