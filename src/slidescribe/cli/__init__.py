"""Arguments, progress and tables: the only code that prints."""

import signal
import sys
import threading

_INTERRUPTED = 130
_INTERRUPT_AGAIN_S = 0.05


def main() -> None:
    """Nothing slow is imported before Ctrl-C is taken care of."""
    interrupted = False

    def interrupt(*_: object) -> None:
        nonlocal interrupted
        interrupted = True
        raise KeyboardInterrupt

    def interrupt_again(dropped: "sys.UnraisableHookArgs") -> None:
        """Python prints and drops an interruption that lands in a finaliser, as those of its import locks are."""
        if not interrupted:
            sys.__unraisablehook__(dropped)
        elif dropped.exc_type is KeyboardInterrupt:
            threading.Timer(_INTERRUPT_AGAIN_S, signal.raise_signal, [signal.SIGINT]).start()

    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = interrupt_again
    try:
        from slidescribe.cli.app import run

        run()
    except BaseException as error:
        # A library that is interrupted while it loads may raise an error of its own. For `review` it is the normal end.
        if not interrupted or (isinstance(error, SystemExit) and not error.code):
            raise
        signal.signal(signal.SIGINT, signal.SIG_IGN)
        print("Stopped. Finished work is kept: run the same command to continue.", file=sys.stderr)
        sys.exit(_INTERRUPTED)
