"""Collects fits, and writes them as shards often enough that a killed run loses little."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from conceptlens.loce.fitting.fitter import Fitted
from conceptlens.store.shards import write_shard

MAX_SAMPLES = 1024
MIN_SECONDS, MAX_SECONDS = 3, 120


class ShardBuffer:
    def __init__(self, study: Path) -> None:
        self.study = study
        self.parts: list[Fitted] = []
        self.started = self.written = time.monotonic()

    def add(self, fitted: Fitted) -> None:
        """Writes less often as a run grows long, so that it does not leave thousands of small files."""
        self.parts.append(fitted)
        now = time.monotonic()
        patience = min(max((now - self.started) / 10, MIN_SECONDS), MAX_SECONDS)
        if now - self.written > patience or sum(len(part.keys) for part in self.parts) >= MAX_SAMPLES:
            self.flush()

    def flush(self) -> None:
        if self.parts:
            fitted = Fitted.joined(self.parts)
            write_shard(self.study, fitted.keys, list(fitted.layers.values()))
            self.parts, self.written = [], time.monotonic()


@contextmanager
def shard_buffer(study: Path) -> Iterator[ShardBuffer]:
    """Finished fits are written even if the run ends in an error or Ctrl-C."""
    buffer = ShardBuffer(study)
    try:
        yield buffer
    finally:
        buffer.flush()
