"""Detectors as a profile stores them, and back."""

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from ooddetect.batch import StructureBatch
from ooddetect.detectors.base import Detector
from ooddetect.errors import PluginError
from ooddetect.features.base import versions_of
from ooddetect.plugins import FILE_MODULE_PREFIX, installed
from ooddetect.profile import settings
from ooddetect.profile.fitting import blaming
from ooddetect.profile.scoring import Layer
from ooddetect.profile.storage import ProfileFile


def batch_record(batch: StructureBatch) -> dict[str, Any]:
    return {field.name: getattr(batch, field.name) for field in fields(batch)}


def detector_record(detector: Detector, training: StructureBatch) -> dict[str, Any]:
    record = {
        "plugin": origin(detector),
        "version": detector.version,
        "features": versions_of(detector.features()),
        "settings": detector.settings,
        "state": detector.state,
    }
    return record if detector.training is training else record | {"training": batch_record(detector.training)}


def origin(detector: Detector) -> str:
    module = type(detector).__module__
    return (
        f"the file {module.split('__')[1]}.py"
        if module.startswith(FILE_MODULE_PREFIX)
        else module.split(".")[0]
    )


def restore_detectors(
    file: ProfileFile, training: StructureBatch, selection: settings.Selection | None
) -> tuple[list[Detector], list[Detector]]:
    """Return the selected detectors, and those among them whose state or features have changed since."""
    stored, classes = file.section("detectors"), settings.detector_classes(selection)
    names = settings.select(selection, stored, stored) if selection else list(stored)
    if any(issubclass(classes.get(name, Detector), Layer) for name in names):
        names = list(stored)
    detectors, stale = [], []
    for name in names:
        record = stored[name]
        _require(file, name, record, classes)
        defaults = settings.defaults_of(classes[name], file.section("about")["preset"])
        with blaming(name):
            detector = classes[name](settings.updated(record["settings"], defaults))
            versions = versions_of(detector.features())
        detector.training = StructureBatch(**record["training"]) if "training" in record else training
        detector.state = record["state"]
        detectors.append(detector)
        if (record["version"], record["features"]) != (detector.version, versions):
            stale.append(detector)
    return detectors, stale


def _require(
    file: ProfileFile, name: str, record: Mapping[str, Any], classes: Mapping[str, type[Detector]]
) -> None:
    if name not in classes:
        raise PluginError(
            f"The profile {file.path} needs the detector {name!r}, from {record['plugin']}. "
            "Install that plugin, give its file with `--plugin`, or leave it out with `--detectors`."
            + "".join(f" The plugin {p} failed to load: {why}" for p, why in installed().broken.items())
        )
    if record["version"] > classes[name].version:
        raise PluginError(
            f"The profile {file.path} needs version {record['version']} of the detector {name!r}, from "
            f"{record['plugin']}, and version {classes[name].version} is installed. Upgrade it."
        )
