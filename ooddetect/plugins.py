"""Finding plugins. pluggy's own loader stops at the first broken one, so each is loaded by itself here."""

import hashlib
import importlib.util
import logging
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, redirect_stdout
from functools import lru_cache, partial
from importlib import import_module, invalidate_caches
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, NamedTuple

import pluggy

from ooddetect import hooks
from ooddetect.errors import PluginError

FILES_VARIABLE = "OODDETECT_PLUGINS"
FILE_MODULE_PREFIX = "ooddetect_file__"
BUILT_IN = "built-in"
RESERVED_NAMES = (
    "default",
    "leakage",
    "matching",
)  # `--detectors` and the settings have other uses for them.
OFFERED_TYPES = {
    "ooddetect_detectors": "ooddetect.Detector",
    "ooddetect_descriptors": "ooddetect.Feature",
    "ooddetect_readers": "ooddetect.io.Reader",
}

log = logging.getLogger(__name__)
_reported: set[str] = set()


class Offer(NamedTuple):
    plugin: str
    item: Any


def add_files(paths: Iterable[str | os.PathLike[str]]) -> None:
    """Use these Python files as plugins, in this process and in its workers."""
    files = _files()
    for path in map(Path, paths):
        if not path.is_file():
            raise PluginError(f"The plugin file {path} does not exist. Check the path.")
        files.append(str(path.resolve()))
    os.environ[FILES_VARIABLE] = os.pathsep.join(dict.fromkeys(files))


def installed(built_in: bool = True) -> "Plugins":
    """Return the plugins. The built-in detectors load numba, so those who need none can leave them out."""
    return _installed(built_in, tuple(_files()), tuple(sys.path))


@lru_cache(maxsize=4)
def _installed(built_in: bool, *_: object) -> "Plugins":
    return Plugins(built_in)


class Plugins:
    """The plugins installed at this moment. `broken` says why each of the others failed."""

    def __init__(self, built_in: bool) -> None:
        self.broken: dict[str, str] = {}
        self._named: dict[str, Mapping[str, Offer]] = {}
        self._manager = _new_manager()
        if built_in:
            self._manager.register(import_module("ooddetect.detectors.built_in"), BUILT_IN)
        invalidate_caches()
        for entry in sorted(entry_points(group=hooks.PROJECT), key=lambda entry: (entry.name, entry.value)):
            self._register(f"{entry.name} ({entry.value})", entry.load)
        for file in _files():
            self._register(file, partial(_import_file, Path(file)))

    def call(self, hook: str, *args: Any) -> list[Offer]:
        """Return what each plugin's hook gives, in a fixed order. Two items of one name are an error."""
        offers = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            with self._guarded(implementation.plugin_name):
                items = implementation.function(*args[: len(implementation.argnames)])
                if hook in OFFERED_TYPES:
                    offers += [Offer(implementation.plugin_name, item) for item in _checked(hook, items)]
        found: dict[str, Offer] = {}
        for offer in offers:
            if (first := found.setdefault(offer.item.name, offer)).item is not offer.item:
                raise PluginError(
                    f"The plugins {first.plugin} and {offer.plugin} both offer {offer.item.name!r}. "
                    "Rename one, or uninstall one."
                )
        return list(found.values())

    def named(self, hook: str) -> Mapping[str, Offer]:
        """Return a hook's items by name. The plugins are asked once."""
        if hook not in self._named:
            self._named[hook] = {offer.item.name: offer for offer in self.call(hook)}
        return self._named[hook]

    def _register(self, name: str, load: Callable[[], object]) -> None:
        # What an import prints must not end up in a piped table.
        with self._guarded(name), redirect_stdout(sys.stderr):
            plugin = load()
            if not self._manager.is_registered(plugin):
                _check_hooks(plugin)
                self._manager.register(plugin, name)

    @contextmanager
    def _guarded(self, name: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            self.broken[name] = (
                str(error) if isinstance(error, PluginError) else f"{type(error).__name__}: {error}"
            )
            if name not in _reported and not _is_worker():
                _reported.add(name)
                log.warning("The plugin %s failed to load and is left out: %s", name, self.broken[name])


def _is_worker() -> bool:
    """Every worker would repeat the warning, so it is left to the process that started them."""
    return getattr(sys.modules["__main__"], "__package__", None) == "ooddetect.workers"


def _new_manager() -> pluggy.PluginManager:
    manager = pluggy.PluginManager(hooks.PROJECT)
    manager.add_hookspecs(hooks)
    return manager


def _check_hooks(plugin: object) -> None:
    """Try it alone: pluggy keeps half of a plugin that it refuses, and passes over misspelled hooks."""
    trial = _new_manager()
    trial.register(plugin, "given")
    trial.check_pending()
    if not trial.get_hookcallers(plugin):
        raise PluginError("it implements no hook. Put @ooddetect.hookimpl on `ooddetect_detectors`.")


def _checked(hook: str, items: Any) -> list[Any]:
    module, _, kind = OFFERED_TYPES[hook].rpartition(".")
    expected, wants_classes = getattr(import_module(module), kind), hook == "ooddetect_detectors"
    if not isinstance(items, Iterable | None):
        raise PluginError(f"{hook} gave {items!r}. Return a list.")
    found = list(items or ())
    for item in found:
        if not (
            isinstance(item, type) and issubclass(item, expected)
            if wants_classes
            else isinstance(item, expected)
        ):
            wanted = "subclasses" if wants_classes else "instances"
            raise PluginError(f"{hook} gave {item!r}. Return {wanted} of {OFFERED_TYPES[hook]}.")
        if not is_usable_name(getattr(item, "name", None)):
            raise PluginError(
                f"{item!r} needs a `name` such as 'my_detector', and none of {', '.join(RESERVED_NAMES)}."
            )
    return found


def is_usable_name(name: object) -> bool:
    return (
        isinstance(name, str) and bool(re.fullmatch(r"\w[\w-]*", name)) and name.lower() not in RESERVED_NAMES
    )


def _files() -> list[str]:
    return [file for file in os.environ.get(FILES_VARIABLE, "").split(os.pathsep) if file]


def _import_file(path: Path) -> object:
    digest = hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()
    name = f"{FILE_MODULE_PREFIX}{path.stem}__{digest[:16]}"
    if name not in sys.modules:
        spec = importlib.util.spec_from_file_location(name, path)
        if spec is None or spec.loader is None:
            raise ImportError("it is not a .py file")
        sys.modules[name] = importlib.util.module_from_spec(spec)
        try:
            spec.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
        import cloudpickle

        cloudpickle.register_pickle_by_value(sys.modules[name])  # Workers can't import it by name.
    return sys.modules[name]
