"""The plugin's hooks. Even `ooddetect --help` loads this module, so each hook imports what it needs."""

import ooddetect


@ooddetect.hookimpl
def ooddetect_descriptors() -> "list[ooddetect.Feature]":
    from ooddetect_soap.descriptor import soap

    return [soap]


@ooddetect.hookimpl
def ooddetect_detectors() -> "list[type[ooddetect.Detector]]":
    from ooddetect_soap.detector import SoapDetector

    return [SoapDetector]
