"""One typed, frozen tree of settings."""

from lakecrawl.settings.schema import DAY_S, Settings

__all__ = ["DAY_S", "Settings"]
