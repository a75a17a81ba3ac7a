"""SOAP as a dimension of its own, next to `knn`."""

from typing import Any, ClassVar

from ooddetect.detectors.knn import KnnDetector


class SoapDetector(KnnDetector):
    """Distance to the nearest training structures, by SOAP."""

    name = "soap"
    by_default = False
    options: ClassVar[dict[str, Any]] = KnnDetector.options | {"descriptors": ["soap"]}
    columns: ClassVar[dict[str, type]] = {"soap_distance": float, "soap_nearest": str}
