"""Find a user's function or class by name."""

import os
import pkgutil
import sys
from typing import Any

from lakecrawl.errors import CrawlError


def load(reference: Any) -> Any:
    """Return what `module:name` names. An object passed from Python is returned as it is."""
    if not isinstance(reference, str):
        return reference
    if os.getcwd() not in sys.path:
        sys.path.append(os.getcwd())
    try:
        return pkgutil.resolve_name(reference)
    except (ImportError, AttributeError, ValueError) as error:
        raise CrawlError(
            f"the plug-in {reference} cannot be loaded: {error}",
            fix="write it as module:name, with the module installed or in this folder, or --unset the setting",
        ) from error


def name_of(plugin: Any) -> str:
    if isinstance(plugin, str):
        return plugin
    named = plugin if hasattr(plugin, "__qualname__") else type(plugin)
    return f"{named.__module__}:{named.__qualname__}"
