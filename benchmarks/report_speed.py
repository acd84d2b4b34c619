"""The report's time against `fit`, its size, and how soon it responds in Chromium.

Run `large_study.py` first for the line on 100,000 samples.
"""

import tempfile
import time
from pathlib import Path

from common import STUDIES, WORK, command, table

# isort: split
from browser import LAPTOP, chromium

CHARTS = {"map": "#map .point", "confusions": "#matrix image", "tree": "#tree .point"}


def in_browser(name: str, path: Path) -> dict:
    """From opening the file until a clicked sample is painted, then from a click until each chart stands."""
    line = {"report": name, "MB": path.stat().st_size / 1e6}
    with chromium() as browser:
        page = browser.new_page(viewport=LAPTOP)
        meter = browser.new_browser_cdp_session()
        page.wait_for_timeout(2000)  # until the browser itself has started

        def measure(step, action, done):
            start, busy = time.perf_counter(), busy_seconds(meter)
            action()
            page.wait_for_selector(done, state="attached")
            line[f"{step}: s (CPU s)"] = (
                f"{time.perf_counter() - start:.2f} ({busy_seconds(meter) - busy:.2f})"
            )

        def open_sample():
            page.goto(path.as_uri())
            page.dispatch_event(".tile", "click")

        measure("responds", open_sample, "#projection[data-painted]")
        for view, drawn in CHARTS.items():
            measure(view, lambda view=view: page.dispatch_event(f"nav [href='#{view}']", "click"), drawn)
    return line


def busy_seconds(meter) -> float:
    """The CPU time of all of the browser's processes."""
    return sum(process["cpuTime"] for process in meter.send("SystemInfo.getProcessInfo")["processInfo"])


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        study = Path(scratch) / "study"
        fit = command(*STUDIES["effnet"], "-o", study)
        report = command("report", study, "--no-names")
        print(
            f"`report --no-names` takes {report.seconds:.1f} s ({report.cpu_seconds:.1f} CPU s), and `fit` "
            f"{fit.seconds:.1f} s ({fit.cpu_seconds:.1f} CPU s): {report.seconds / fit.seconds:.2f}×. "
            "Target: 1×.\n"
        )
        pages = {"COCO": study / "report.html", "100,000 samples": WORK / "large-100000" / "report.html"}
        table([in_browser(name, path) for name, path in pages.items() if path.exists()])
    print("Targets: under 25 MB and 50 MB, responding within 2 s.")


if __name__ == "__main__":
    main()
