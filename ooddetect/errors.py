"""Errors that users can act on. Each message names the input, the cause and the fix."""


class OODDetectError(Exception):
    """Base of every error that ooddetect raises on purpose."""


class InputError(OODDetectError, ValueError):
    """An input can't be read, or holds nothing usable."""


class SettingsError(OODDetectError, ValueError):
    """A setting, preset or detector name is wrong."""


class ProfileError(OODDetectError):
    """A profile file is missing, damaged or from a later release."""


class PluginError(OODDetectError):
    """A plugin is missing, clashes with another or breaks the detector contract."""


class WorkLimitError(OODDetectError):
    """One structure needs more work than the stated limits allow."""


class WorkerError(OODDetectError):
    """A worker process could not start."""


class ServiceError(OODDetectError):
    """A server could not start, could not be reached or refused a request."""
