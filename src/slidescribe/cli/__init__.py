"""Arguments, progress and tables: the only code that prints."""

from slidescribe.cli.app import main

__all__ = ["main"]
