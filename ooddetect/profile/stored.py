"""The features that a profile holds of its training set."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from ooddetect.features import Feature, Features
from ooddetect.features.bulk import featurize, shaped, smallest_of

if TYPE_CHECKING:
    from ooddetect.profile.profile import Profile


def is_stored(profile: "Profile", feature: Feature[Any]) -> bool:
    """Whether the profile holds the feature, in today's version."""
    return profile.stored_features.get(feature.name, {}).get("versions") == feature.versions()


def training_features(
    profile: "Profile", wanted: Sequence[Feature[Any]], workers: int | None, model: Features | None = None
) -> Features:
    """Compute only those that are not stored. A `model` that has them shows the others' types for free."""
    held, training = profile.stored_features, profile.training
    current = [feature for feature in wanted if is_stored(profile, feature)]
    stored = {feature.name: held[feature.name]["value"] for feature in current}
    values = shaped(current, stored, model or smallest_of(training))
    if missing := [feature for feature in wanted if feature.name not in values]:
        computed = featurize(training, missing, False, workers=workers)
        values |= {feature.name: computed[feature] for feature in missing}
    return Features(training, values)
