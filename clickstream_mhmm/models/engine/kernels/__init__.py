"""Compiled recursions on plain arrays."""

from collections.abc import Callable
from typing import Any

from numba import njit
from numba.core import event

from ....support.compiling import kernel as kernel
from ....support.parallel import notice_stream

# Helpers allocate nothing and are never called from Python, which halves their compile time.
_HELPER: dict[str, Any] = {
    "error_model": "numpy",
    "no_cpython_wrapper": True,
    "no_cfunc_wrapper": True,
    "_nrt": False,
}
helper: Callable[[Any], Any] = njit(**_HELPER)
inlined: Callable[[Any], Any] = njit(forceinline=True, **_HELPER)


class _CompileNotice(event.Listener):
    """Explains the one long wait. Loading from the cache raises no compile event."""

    said = False

    def on_start(self, event: Any) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith(__name__):
            self.said = True
            print(
                "Compiling the model kernels for this processor: under a minute.",
                file=notice_stream(),
                flush=True,
            )

    def on_end(self, event: Any) -> None:
        pass


event.register("numba:compile", _CompileNotice())
