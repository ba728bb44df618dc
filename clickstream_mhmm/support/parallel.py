"""One way to spread work: over this machine's threads, or over an executor such as Dask's."""

import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, CancelledError, ThreadPoolExecutor, wait
from contextlib import contextmanager
from typing import Any, TextIO, TypeVar

from numba.core import config

Result = TypeVar("Result")

_thread = threading.local()


def stop_if_cancelled() -> None:
    """Let a worker thread leave when its caller was interrupted or has failed."""
    if hasattr(_thread, "cancelled") and _thread.cancelled.is_set():
        raise CancelledError


def _as_worker(function: Callable[[Any], Result], item: Any, cancelled: Any = None) -> Result:
    _thread.cancelled = cancelled or threading.Event()
    try:
        return function(item)
    finally:
        del _thread.cancelled


def as_finished(
    function: Callable[[Any], Result], items: Sequence[Any], executor: Any = None
) -> Iterator[tuple[int, Result]]:
    """Yield (position, result) as results arrive. Work started by a worker stays in its thread.

    ``executor`` is a ``concurrent.futures.Executor`` or a Dask client. Without one,
    ``NUMBA_NUM_THREADS`` threads share the work: by default, one a core.
    """
    n_threads = min(len(items), config.NUMBA_NUM_THREADS)  # type: ignore[attr-defined]
    if executor is None and (n_threads <= 1 or hasattr(_thread, "cancelled")):
        yield from enumerate(map(function, items))
        return
    cancelled = threading.Event() if executor is None else None
    if hasattr(executor, "get_executor"):
        executor = executor.get_executor(pure=False)
    pool = ThreadPoolExecutor(n_threads) if executor is None else executor
    pending = {}
    try:
        for position, item in enumerate(items):
            pending[pool.submit(_as_worker, function, item, cancelled)] = position
        while pending:
            # The timeout lets an interrupt through on Windows.
            for future in wait(pending, 0.25, FIRST_COMPLETED).done:
                yield pending.pop(future), future.result()
    finally:
        for future in pending:
            future.cancel()
        if cancelled:
            cancelled.set()
            pool.shutdown()


def in_parallel(
    function: Callable[[Any], Result], items: Sequence[Any], executor: Any = None, bar: Any = None
) -> list[Result]:
    """``[function(item) for item in items]``, with one tick of a progress bar for each."""
    results: list[Any] = [None] * len(items)
    for position, result in as_finished(function, items, executor):
        results[position] = result
        if bar is not None:
            bar.update()
    return results


def notice_stream() -> TextIO:
    """stderr or, as Jupyter paints that red, the kernel's stdout, unless a program captures it."""
    return sys.stdout if type(sys.stdout).__module__.startswith("ipykernel") else sys.stderr


def progress_bar(label: str, total: int | None, show: bool, unit: str) -> Any:
    """A bar that appears after two seconds, in a terminal or in Jupyter but not in a log file."""
    from tqdm import tqdm

    file = notice_stream()
    hidden = not (show and (file is sys.stdout or file.isatty())) or hasattr(_thread, "cancelled")
    return tqdm(
        None, label, total, unit=f" {unit}", delay=2, leave=False, disable=hidden, file=file
    )


@contextmanager
def connect(scheduler: str | None) -> Iterator[Any]:
    """A client of the Dask scheduler at an address, for ``executor=``; ``None`` without one."""
    if not scheduler:
        yield None
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise ImportError("A scheduler needs Dask: install this package's dask extra.") from error
    with Client(scheduler, set_as_default=False) as client:
        yield client
