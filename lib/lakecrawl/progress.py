"""What a running crawl tells whoever is watching."""

import html
from dataclasses import dataclass
from typing import Any


class Result(dict[str, Any]):
    """What a command did. Its keys are also attributes, and `--json` prints it."""

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    def _repr_html_(self) -> str:
        def text(value: Any) -> str:
            return (
                ", ".join(f"{key}: {inner}" for key, inner in value.items()) if isinstance(value, dict) else str(value)
            )

        cell = '<td style="text-align: left">'
        lines = (
            f"<tr><th>{key}</th>{cell}{html.escape(text(value))}</td></tr>" for key, value in self.items() if value
        )
        return f"<table>{''.join(lines)}</table>"


@dataclass(frozen=True)
class Fetching:
    pages: int
    errors: int
    queued: int
    rate: float
    seconds_left: float


class Watcher:
    """Says nothing. lakecrawl.display has one that prints."""

    def note(self, message: str) -> None:
        """Something worth a line of its own."""

    def working(self, activity: str) -> None:
        """A step has begun."""

    def fetching(self, progress: Fetching) -> None:
        """Called from another thread, about twice a second."""

    def advancing(self, line: str) -> None:
        """A step has come this far."""

    def converging(self, iteration: int, error_bound: float) -> None:
        """PageRank has finished an iteration."""

    def finished(self, result: Result) -> None:
        """A step has ended."""

    def idle(self) -> None:
        """The command has ended, well or not."""
