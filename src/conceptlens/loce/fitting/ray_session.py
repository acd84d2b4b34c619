"""Joins a Ray cluster, or starts one that talks to nothing but this machine."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from unittest.mock import patch

from conceptlens.errors import ConceptLensError


@contextmanager
def ray_session(address: str) -> Iterator[None]:
    """A connection that the program already has is used, and left open."""
    import ray

    if ray.is_initialized():
        yield
        return
    try:
        _start_local() if address == "local" else ray.init(address, logging_level=logging.ERROR)
    except (ConnectionError, ValueError) as error:
        raise ConceptLensError(f"Cannot reach Ray at {address}: {error}") from error
    try:
        yield
    finally:
        ray.shutdown()


def _start_local() -> None:
    """Ray has no public switch for either of these.

    On Linux it listens on the machine's outward address, unless it is told that clusters are off. And even
    without dashboard and usage statistics, its API server asks the cloud metadata addresses where it runs.
    """
    import ray

    environment = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    with (
        patch.dict(os.environ, environment),
        patch("ray._private.ray_constants.ENABLE_RAY_CLUSTER", False),
        patch("ray._private.node.Node.start_api_server"),
    ):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, _node_ip_address="127.0.0.1")
