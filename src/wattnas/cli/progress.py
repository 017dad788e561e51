"""The library's messages, and progress: live on a terminal, plain lines elsewhere."""

import logging
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

from rich.live import Live
from rich.text import Text

from wattnas.analysis.wording import counted, duration
from wattnas.cli.display import candidates_table

if TYPE_CHECKING:
    from wattnas.budget.clock import Progress

_SECONDS_BETWEEN_LINES = 20


class _Printer(logging.Handler):
    """Warnings go to standard error; so does news, unless standard output is for people too."""

    news_is_output = False

    def emit(self, record: logging.LogRecord) -> None:
        is_output = self.news_is_output and record.levelno < logging.WARNING
        print(record.getMessage(), file=sys.stdout if is_output else sys.stderr, flush=True)


_PRINTER = _Printer()


def show_messages() -> None:
    logger = logging.getLogger("wattnas")
    logger.addHandler(_PRINTER)
    logger.setLevel(logging.INFO)


@contextmanager
def progress_shown() -> Iterator[Callable[["Progress"], None]]:
    """Yield a progress display. SIGTERM and Ctrl-C interrupt, even if the shell ignores them."""
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    _PRINTER.news_is_output = True
    if not sys.stdout.isatty():
        yield _Lines()
        return
    with Live(auto_refresh=False, transient=True, redirect_stderr=sys.stderr.isatty()) as live:

        def draw(progress: "Progress") -> None:
            front = candidates_table(run, run.front) if (run := progress.run).front else ""
            live.update(Text.assemble("\n", (_status(progress), "bold"), "\n", front), refresh=True)

        yield draw


class _Lines:
    _last: object = None

    def __call__(self, progress: "Progress") -> None:
        from wattnas.runs.remarks import DOUBT_MARK

        run = progress.run
        moment = run.folder, progress.phase, run.spent.seconds // _SECONDS_BETWEEN_LINES
        if moment != self._last:
            self._last = moment
            scores = " ".join(
                run.estimator.valid(each.summary()["valid_accuracy"]).percent
                + DOUBT_MARK * bool(run.doubt(each))
                for each in run.front
            )
            front = f"{run.estimator.metric_name} of the front: {scores or 'none yet'}"
            print(f"{_status(progress)}; {front}", flush=True)


def _status(progress: "Progress") -> str:
    phase, count = progress.phase.capitalize(), len(progress.run.candidates)
    if progress.seconds_left is None:
        return f"{phase}: {count:,} of {progress.evaluations:,} evaluations"
    return f"{phase}: {duration(progress.seconds_left)} left, {counted(count, 'candidate')}"
