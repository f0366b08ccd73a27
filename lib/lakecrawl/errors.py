"""Errors that are shown as a message, without a traceback."""


class CrawlError(Exception):
    """Something the user can put right."""

    exit_code = 2

    def __init__(self, problem: str, *, where: str | None = None, fix: str | None = None) -> None:
        lines = [problem, where and f"  set in: {where}", fix and f"  fix:    {fix}"]
        super().__init__("\n".join(filter(None, lines)))


class StepFailed(CrawlError):
    """Spark or the disk failed. The store is whole, and the same command goes on from there."""

    exit_code = 1
