"""Named sets of matching tolerances."""

from collections.abc import Mapping
from typing import Any

from ooddetect.crystal.matching import Tolerances
from ooddetect.errors import SettingsError

PRESETS = {
    "standard": Tolerances(),
    # For training sets of interatomic potentials, where a strain of 1% is another data point.
    "strict": Tolerances(length=0.002, angle=0.1, site=0.005, rescale=False, primitive=0.01, occupancy=0.01),
}
UPPER_LIMITS = {
    "length": 1.0,
    "angle": 30.0,
    "site": 0.6,
    "primitive": Tolerances().primitive,
    "occupancy": 0.5,
}


def tolerances_from(preset: str = "standard", changes: Mapping[str, Any] | None = None) -> Tolerances:
    """Return a preset with some tolerances changed. A change to None is no change."""
    if preset not in PRESETS:
        raise SettingsError(f"There is no matching preset {preset!r}. Choose from: {', '.join(PRESETS)}.")
    changes = {name: value for name, value in (changes or {}).items() if value is not None}
    for name, value in changes.items():
        if name not in Tolerances._fields:
            raise SettingsError(
                f"There is no tolerance {name!r}. Choose from: {', '.join(Tolerances._fields)}."
            )
        if name in UPPER_LIMITS and not 0 < value <= UPPER_LIMITS[name]:
            raise SettingsError(
                f"The {name} tolerance is {value}. It must be over 0 and at most {UPPER_LIMITS[name]}."
            )
    return PRESETS[preset]._replace(
        **{k: float(v) if k in UPPER_LIMITS else bool(v) for k, v in changes.items()}
    )
