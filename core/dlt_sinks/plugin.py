"""Find one plugin, check it, and call its hooks."""

from functools import cached_property
from importlib.metadata import EntryPoint, entry_points
from types import ModuleType
from typing import Any

import pluggy

from dlt_sinks import hooks
from dlt_sinks.errors import ConfigError, suggest
from dlt_sinks.model import Description

GROUP = "dlt_sinks"


def installed() -> dict[str, EntryPoint]:
    """The installed sinks by name. Imports none of them."""
    return {entry.name: entry for entry in entry_points(group=GROUP)}


def name_of(source: object) -> str:
    """The name of a sink, given that name or the module or object that stands in for it."""
    if isinstance(source, str):
        return source
    name = source.__name__ if isinstance(source, ModuleType | type) else type(source).__name__
    return name.rpartition(".")[2].removeprefix("dlt_sinks_").strip("_").lower()


def load_entry(entry: EntryPoint) -> Any:
    """Import what an entry point names, and turn a missing SDK into the install command."""
    try:
        return entry.load()
    except ModuleNotFoundError as error:
        raise ConfigError(
            f"{entry.name}: the module {error.name!r} is not installed. {_install_hint(entry)}"
        ) from error
    except Exception as error:
        raise ConfigError(
            f"{entry.name}: the plugin {entry.value} failed to import ({error!r}). "
            "Upgrade or reinstall its package."
        ) from error


def _install_hint(entry: EntryPoint) -> str:
    needs = [need.partition(";") for need in (entry.dist and entry.dist.requires) or ()]
    extra = f"extra == '{entry.name}'"
    packages = [f'"{need.strip()}"' for need, _, when in needs if extra in when.replace('"', "'")]
    if not (entry.dist and packages):
        return f"Reinstall the package of {entry.value} with its dependencies."
    # Naming the SDKs works however the project was installed, and never asks an index for it.
    return (
        f"It comes with the extra {entry.dist.name}[{entry.name}]. "
        f"Run: pip install {' '.join(packages)}"
    )


class Plugin:
    """One sink's hooks."""

    def __init__(self, source: object) -> None:
        self.name = name_of(source)
        if isinstance(source, str):
            sinks = installed()
            if source not in sinks:
                raise ConfigError(f"No sink {source!r} is installed. {suggest(source, sinks)}")
            source = load_entry(sinks[source])
        self._hooks = self._validated(source() if isinstance(source, type) else source)

    def _validated(self, source: object) -> dict[str, tuple[Any, tuple[str, ...]]]:
        # A manager of its own: a shared one would send rows to every sink.
        manager = pluggy.PluginManager(GROUP)
        manager.add_hookspecs(hooks)
        try:
            manager.register(source, self.name)
            manager.check_pending()
        except pluggy.PluginValidationError as error:
            raise ConfigError(f"{self.name}: {error}. See dlt_sinks.hooks.") from error
        found = {}
        for name, caller in vars(manager.hook).items():
            for impl in caller.get_hookimpls():
                offered = caller.spec.argnames if caller.spec else ()
                wanted = impl.argnames + tuple(arg for arg in impl.kwargnames if arg in offered)
                found[name] = (impl.function, wanted)
        if "send" not in found:
            raise ConfigError(f"{self.name}: no `send` hook. Write one, marked with @hookimpl.")
        return found

    @cached_property
    def description(self) -> Description:
        told: Description = self.call("describe") or Description()
        if told.can_link and (told.by_column or not told.patches):
            raise ConfigError(f"{self.name}: `can_link` needs `patches`, and no `by_column`.")
        return told

    @property
    def can_look(self) -> bool:
        """Whether it can ask its target for markers."""
        return self.has("find") or self.has("history")

    def has(self, hook: str) -> bool:
        return hook in self._hooks

    def takes(self, hook: str, argument: str) -> bool:
        return hook in self._hooks and argument in self._hooks[hook][1]

    def call(self, hook: str, **offered: Any) -> Any:
        """Call a hook with the arguments it names. A hook that the plugin lacks gives `None`."""
        if hook not in self._hooks:
            return None
        function, wanted = self._hooks[hook]
        return function(**{name: offered[name] for name in wanted})
