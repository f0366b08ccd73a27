"""Find a user's function or class by name."""

import os
import pkgutil
import sys
from collections.abc import Callable
from dataclasses import dataclass
from types import ModuleType
from typing import Any

from lakecrawl.errors import CrawlError

# Modules that executors cannot import, and so must be sent whole.
in_this_folder: set[ModuleType] = set()


def load(reference: Any) -> Any:
    """Return what `module:name` names. An object passed from Python is returned as it is."""
    if not isinstance(reference, str):
        return reference
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        found = pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise CrawlError(
            f"the plug-in {reference} cannot be loaded: {error}",
            fix="write it as module:name, with the module installed or in this folder, or --unset the setting",
        ) from error
    module = sys.modules[reference.partition(":")[0]]
    if os.path.dirname(getattr(module, "__file__", None) or "") == os.getcwd():
        in_this_folder.add(module)
    return found


class PluginError(CrawlError):
    pass


def blame(plugin: Any, url: str, error: Exception) -> PluginError:
    return PluginError(f"the plug-in {name_of(plugin)} failed on {url}: {type(error).__name__}: {error}")


@dataclass(frozen=True)
class Plugin:
    """A user's function, or an instance of their class, whose errors name it and the URL."""

    function: Callable[..., Any]

    @classmethod
    def of(cls, reference: Any) -> "Plugin":
        found = load(reference)
        return cls(found() if isinstance(found, type) else found)

    def __repr__(self) -> str:
        """Changes when its code does."""
        code = getattr(self.function, "__code__", None) or getattr(type(self.function).__call__, "__code__", None)
        constants = code and [value for value in code.co_consts if isinstance(value, str | int | float | tuple)]
        return f"{name_of(self.function)} {code and (code.co_code, code.co_names)} {constants}"

    def call(self, url: str, returns: Any, *arguments: Any) -> Any:
        try:
            answer = self.function(*arguments)
            if not isinstance(answer, returns):
                raise TypeError(f"it returned {type(answer).__name__}")
        except Exception as error:
            raise blame(self.function, url, error) from error
        return answer

    def __call__(self, url: str) -> str | None:
        """As a URL filter or normaliser."""
        answer = self.call(url, str | bool | None, url)
        return "filtered_by_plugin" if answer is False else None if answer is True else answer


def name_of(plugin: Any) -> str:
    if isinstance(plugin, str):
        return plugin
    named = plugin if hasattr(plugin, "__qualname__") else type(plugin)
    return f"{named.__module__}:{named.__qualname__}"
