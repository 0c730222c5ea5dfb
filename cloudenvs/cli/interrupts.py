"""Ends the command on Ctrl-C even while the main thread is inside one long compiled step."""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from cloudenvs.cli.console import get_console

HANDLER_TIMEOUT_S = 0.7
INTERRUPTED_STATUS = 130


@contextmanager
def exit_on_blocked_interrupt() -> Iterator[None]:
    """Exit if Python cannot run its SIGINT handler in time. Results are on disk as soon as they finish."""
    is_main_thread = threading.current_thread() is threading.main_thread()
    if not is_main_thread or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    was_handled = threading.Event()
    reader, writer = socket.socketpair()

    def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
        was_handled.set()
        raise KeyboardInterrupt

    def watch_signals() -> None:
        with reader:
            while signal_numbers := reader.recv(64):
                if signal.SIGINT in signal_numbers and not was_handled.wait(HANDLER_TIMEOUT_S):
                    get_console(stderr=True).show_cursor()
                    os.write(2, b"\nInterrupted. Finished work is saved in the output directory.\n")
                    os._exit(INTERRUPTED_STATUS)
                was_handled.clear()

    writer.setblocking(False)
    previous_descriptor = signal.set_wakeup_fd(writer.fileno())
    signal.signal(signal.SIGINT, handle_interrupt)
    threading.Thread(target=watch_signals, daemon=True).start()
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        signal.set_wakeup_fd(previous_descriptor)
        writer.close()
