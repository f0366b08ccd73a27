"""Run one command: parse its arguments, call it, and print its result or its error."""

import base64
import io
import json
import os
import sys
from collections.abc import Sequence

from lakecrawl.cli.arguments import build_parser
from lakecrawl.errors import CrawlError
from lakecrawl.termination import TERMINATED, Terminated, raising_on_sigterm

INTERRUPTED = 130


def main(arguments: Sequence[str] | None = None) -> None:
    """Returns on success, because Databricks takes even `sys.exit(0)` for a failure."""
    with raising_on_sigterm():
        _run(arguments)


def _run(arguments: Sequence[str] | None) -> None:
    parser = build_parser()
    try:
        args = parser.parse_args(arguments)
        if args.command is None:
            parser.print_help()
            return
        from lakecrawl.cli import commands
        from lakecrawl.store import jvm

        if args.json and jvm.under_spark_submit():
            sys.stderr = _JvmStderr()
        result = commands.run(args)
        if args.json:
            print(json.dumps(result, default=_plain))
    except CrawlError as error:
        from lakecrawl.display import printable

        print(f"error: {printable(str(error))}", file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt as stop:
        print("Stopped. What was fetched is saved, and the same command goes on.", file=sys.stderr)
        sys.exit(TERMINATED if isinstance(stop, Terminated) else INTERRUPTED)
    except BrokenPipeError:  # as in `lakecrawl ... | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())


def _plain(value: object) -> str:
    return (
        base64.b64encode(value).decode() if isinstance(value, bytes) else getattr(value, "isoformat", value.__str__)()
    )


def job(command: str) -> None:
    """The entry point of jobs/COMMAND.py."""
    main([command, *sys.argv[1:]])


class _JvmStderr(io.StringIO):
    def write(self, text: str) -> int:
        from lakecrawl.store import jvm

        jvm.write_to_stderr(text)
        return len(text)
