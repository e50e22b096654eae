"""Sizes beyond any real slide. A file that claims more is refused before any memory is spent on it."""

from slidescribe.errors import CaseError

SLIDE_PIXELS = 200_000_000_000
SLIDE_MM2 = 40_000
CHUNK_PIXELS = 150_000_000
CHUNKS = 4_000_000
TILES = 1_000_000


def require_at_most(limit: int, amount: float, what: str, cure: str) -> None:
    if amount > limit:
        raise CaseError(f"The slide has {amount:,.0f} {what}, and the limit is {limit:,}. {cure}")
