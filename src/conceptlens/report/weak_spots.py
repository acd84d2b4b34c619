"""What a report shows of the weak spots, with their downloads."""

import pandas as pd

from conceptlens.failures.slices.results import WeakSpot, as_csv
from conceptlens.findings.kinds.weak_spots import details, sentence
from conceptlens.findings.results import Results
from conceptlens.report.box_crops import BoxCrop, box_crops
from conceptlens.report.page import data_uri
from conceptlens.report.privacy import file_name

SHOWN = 12
PICTURES = 12  # of each
LISTED = 2000  # members in a download. The command lists them all


class ShownWeakSpots:
    sentence, details = staticmethod(sentence), staticmethod(details)

    def __init__(self, results: Results) -> None:
        self.folder, self.judged = results.folder, results.judged
        self.spots = results.weak_spots.spots[:SHOWN] if results.weak_spots else ()
        self.pictures, self.listed = PICTURES, LISTED

    def crops(self, detections: pd.DataFrame) -> list[BoxCrop]:
        shown, images = detections.head(PICTURES), self.folder.images
        lines = images[images["image"].isin(shown["image"])].itertuples()
        return box_crops({line.image: self.folder.image_file(line) for line in lines}, shown)

    def list_address(self, spot: WeakSpot) -> str:
        table = spot.member_table(self.folder).head(LISTED)
        return data_uri(as_csv(table.assign(image=table["image"].map(file_name))), "text/csv")

    def query_address(self, spot: WeakSpot) -> str:
        return data_uri(spot.query(self.folder).json().encode(), "application/json")
