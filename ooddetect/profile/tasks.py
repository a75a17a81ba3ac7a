"""What a scoring worker runs. The process that only hands out work imports this, and no kernels."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from ooddetect.errors import ProfileError
from ooddetect.profile import storage
from ooddetect.profile.settings import Selection
from ooddetect.workers import WorkerPool


def start_scoring(path: str | Path, digest: str, detectors: Selection | None = None) -> Callable[..., Any]:
    """Return the task, `Profile.run`. The caller has opened the file, and so has checked it for damage."""
    from ooddetect.features.warm_up import warm_up
    from ooddetect.profile.profile import Profile

    profile = Profile.open(Path(path), detectors, verify=False)
    if profile.digest != digest:
        raise ProfileError(f"The profile {path} was replaced while it was in use. Run again.")
    warm_up()
    return profile.run


def scoring_pool(path: Path, detectors: Selection | None, workers: int) -> WorkerPool[Any]:
    """Check a profile for damage, and return workers that score against it."""
    return WorkerPool(partial(start_scoring, path, storage.read(path)[1], detectors), workers)
