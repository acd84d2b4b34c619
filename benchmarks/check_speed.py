"""What the label check costs, as a share of the fit's CPU time. Both run in new processes, from nothing."""

from common import STUDIES, command, fresh, table

rows = []
for name in ("bccd", "trashnet"):
    folder = fresh(f"check-speed-{name}")
    fit = command(*STUDIES[name], "-o", folder)
    command("metrics", folder)  # groups and neighbours are the analysis's, which every report makes
    check = command("suspects", folder, "--no-names")
    rows.append(
        {
            "study": name,
            "fit, CPU seconds": fit.cpu_seconds,
            "check": check.cpu_seconds,
            "share": check.cpu_seconds / fit.cpu_seconds,
            "check's peak GB": check.peak_gb,
        }
    )
table(rows)
