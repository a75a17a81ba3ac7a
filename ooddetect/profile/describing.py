"""What `info` says of a profile."""

from typing import TYPE_CHECKING, Any

from ooddetect.detectors.base import Detector
from ooddetect.detectors.statistics import summary
from ooddetect.io.columns import as_numbers
from ooddetect.packing import FORMAT_VERSION
from ooddetect.profile.persistence import origin

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile


def info(profile: "Profile") -> dict[str, Any]:
    from ooddetect.coverage.measures import coverage  # Scoring has no need to load this.

    facts = {"size": profile.size, "hash": profile.digest, "format": FORMAT_VERSION, **profile.about}
    if target := profile.about["target"]:
        facts["target"] = {"column": target} | summary(as_numbers(profile.training.columns[target]))
    return facts | {
        "notes": notes(profile),
        "coverage": coverage(profile),
        "detectors": {name: _describe(d) for name, d in profile.detectors.items()},
    }


def notes(profile: "Profile") -> list[str]:
    sentences = []
    for name, detector in profile.detectors.items():
        sentences += [f"{name}: {note}" for note in detector.state.get("notes", [])]
        sentences += [
            f"{name}: {rule} is `near` rather than `out`, since {share:.1%} of training breaks it"
            for rule, share in detector.state.get("relaxed", {}).items()
        ]
    return sentences


def _describe(detector: Detector) -> dict[str, Any]:
    severities, limits = detector.severities, detector.settings["rules"]
    return {
        "description": detector.description(),
        "plugin": origin(detector),
        "version": detector.version,
        "settings": {key: value for key, value in detector.settings.items() if key != "rules"},
        "rules": {
            rule.name: {
                "description": rule.description,
                **limits[rule.name],
                "severity": severities[rule.name],
            }
            for rule in detector.rules
        },
        "training": detector.describe(),
    }
