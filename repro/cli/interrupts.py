"""Making Ctrl-C count, even where a library swallows the exception."""

import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

STATUS = 130
_pressed = False


@contextmanager
def watched() -> Iterator[None]:
    global _pressed
    handler, hook = signal.getsignal(signal.SIGINT), sys.unraisablehook

    def note(number: int, frame: Any) -> None:
        global _pressed
        _pressed = True
        raise KeyboardInterrupt

    def on_unraisable(event: Any) -> None:
        # It cannot leave a callback from C, such as the compiler's, whose work is now half done.
        if issubclass(event.exc_type, KeyboardInterrupt):
            os.write(2, b"\nError: interrupted\n")
            os._exit(STATUS)
        hook(event)

    if handler is not signal.default_int_handler:  # as in a background job, which ignores it
        yield
        return
    signal.signal(signal.SIGINT, note)
    sys.unraisablehook = on_unraisable
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        sys.unraisablehook, pressed, _pressed = hook, _pressed, False
        if pressed:  # whatever a library turned it into
            raise KeyboardInterrupt


def stop_if_interrupted() -> None:
    """Call this before a file is replaced."""
    if _pressed:
        raise KeyboardInterrupt
