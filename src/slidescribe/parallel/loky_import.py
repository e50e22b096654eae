"""Loky, told not to take an encoder or a large slide for a leak and start its worker anew.

It reads that setting as it is imported, which a forked worker does not do again. The caller's environment is unchanged.
"""

import os
import sys

NO_LEAK_CHECK = {"LOKY_MAX_MEMORY_LEAK_SIZE": "1e18"}
FORKS_HAVE_NO_LEAK_CHECK = "loky" not in sys.modules and os.environ.keys().isdisjoint(NO_LEAK_CHECK)

if FORKS_HAVE_NO_LEAK_CHECK:
    os.environ.update(NO_LEAK_CHECK)
try:
    import loky
    import loky.backend.resource_tracker
finally:
    for name in NO_LEAK_CHECK if FORKS_HAVE_NO_LEAK_CHECK else ():
        del os.environ[name]

__all__ = ["FORKS_HAVE_NO_LEAK_CHECK", "NO_LEAK_CHECK", "loky"]
