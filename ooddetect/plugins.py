"""Finding plugins. pluggy's own loader stops at the first broken one, so each is loaded by itself here."""

import hashlib
import importlib.util
import logging
import os
import sys
from collections.abc import Callable, Iterable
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
        self._manager = pluggy.PluginManager(hooks.PROJECT)
        self._manager.add_hookspecs(hooks)
        if built_in:
            self._manager.register(import_module("ooddetect.detectors.built_in"), BUILT_IN)
        invalidate_caches()
        for entry in sorted(entry_points(group=hooks.PROJECT), key=lambda entry: (entry.name, entry.value)):
            self._register(f"{entry.name} ({entry.value})", entry.load)
        for file in _files():
            self._register(file, partial(_import_file, Path(file)))

    def call(self, hook: str, *args: Any) -> list[Offer]:
        """Return what each plugin's hook gives, in a fixed order."""
        offers = []
        for implementation in getattr(self._manager.hook, hook).get_hookimpls():
            try:
                items = implementation.function(*args[: len(implementation.argnames)]) or ()
                offers += [Offer(implementation.plugin_name, item) for item in items]
            except Exception as error:
                self._fail(implementation.plugin_name, error)
        return offers

    def named(self, hook: str) -> dict[str, Offer]:
        """Return a hook's items by name. Two of one name are an error."""
        found: dict[str, Offer] = {}
        for offer in self.call(hook):
            name = getattr(offer.item, "name", None)
            if not isinstance(name, str) or not name.isidentifier():
                self._fail(offer.plugin, ValueError(f"{offer.item!r} needs a `name` such as 'my_detector'"))
            elif found.setdefault(name, offer).item is not offer.item:
                raise PluginError(
                    f"The plugins {found[name].plugin} and {offer.plugin} both offer {name!r}. "
                    "Rename one, or uninstall one."
                )
        return found

    def _register(self, name: str, load: Callable[[], object]) -> None:
        try:
            plugin = load()
            if not self._manager.is_registered(plugin):
                self._manager.register(plugin, name)
        except (Exception, SystemExit) as error:
            self._fail(name, error)

    def _fail(self, name: str, error: BaseException) -> None:
        self.broken[name] = f"{type(error).__name__}: {error}"
        if name not in _reported:
            _reported.add(name)
            log.warning("The plugin %s failed to load and is left out: %s", name, self.broken[name])


def _files() -> list[str]:
    return [file for file in os.environ.get(FILES_VARIABLE, "").split(os.pathsep) if file]


def _import_file(path: Path) -> object:
    name = (
        f"{FILE_MODULE_PREFIX}{path.stem}__{hashlib.sha256(bytes(path) + path.read_bytes()).hexdigest()[:16]}"
    )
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
