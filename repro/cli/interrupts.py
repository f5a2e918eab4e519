"""Making Ctrl-C and SIGTERM unwind the command, even where a library swallows the exception."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

_ENDING = [getattr(signal, n) for n in ("SIGINT", "SIGTERM", "SIGHUP") if hasattr(signal, n)]
_received: list[int] = []


def take_status() -> int:
    """What a shell would report had the signal killed the command. The signal is then forgotten."""
    number = _received[0] if _received else signal.SIGINT
    _received.clear()
    return 128 + number


@contextmanager
def watched() -> Iterator[None]:
    def note(number: int, frame: Any) -> None:
        _received.append(number)
        raise KeyboardInterrupt

    def on_unraisable(event: Any) -> None:
        # It cannot leave a callback from C, such as the compiler's, whose work is now half done.
        if issubclass(event.exc_type, KeyboardInterrupt):
            os.write(2, b"\nError: interrupted\n")
            os._exit(take_status())
        hook(event)

    # A signal that is ignored, as in a background job or under nohup, stays ignored.
    usual = signal.SIG_DFL, signal.default_int_handler
    handlers = {n: signal.signal(n, note) for n in _ENDING if signal.getsignal(n) in usual}
    hook, sys.unraisablehook = sys.unraisablehook, on_unraisable
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        sys.unraisablehook = hook
        stop_if_interrupted()  # whatever a library turned it into


def stop_if_interrupted() -> None:
    """Call this before a file is replaced."""
    if _received:
        raise KeyboardInterrupt
