"""What counts as a duplicate within a profile."""

from typing import TYPE_CHECKING

from ooddetect.comparison.collection import STANDARD
from ooddetect.crystal.tolerances import Tolerances
from ooddetect.detectors.leaks.duplicate import DuplicateLeak

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile


def profile_tolerances(profile: "Profile") -> Tolerances | None:
    """Return those of `leak_duplicate` or, if they are the standard ones, None, which spares frames."""
    detector = profile.detectors.get(DuplicateLeak.name)
    if isinstance(detector, DuplicateLeak) and detector.tolerances != STANDARD:
        return detector.tolerances
    return None
