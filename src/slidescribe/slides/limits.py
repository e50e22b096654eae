"""Sizes beyond any real slide. A file that claims more is refused before any memory is spent on it."""

from slidescribe.errors import CaseError

SLIDE_PIXELS = 200_000_000_000
SIDE_PIXELS = 2_000_000
SLIDE_MM2 = 40_000
CHUNK_PIXELS = 150_000_000
CHUNKS = 4_000_000
TILES = 1_000_000
IMAGES = 256

_COPY_OR_CROP = "If it is not damaged, export a part of it."


def require_possible_size(size_px: tuple[int, int]) -> None:
    require_at_most(SLIDE_PIXELS, size_px[0] * size_px[1], "pixels", _COPY_OR_CROP)
    require_at_most(SIDE_PIXELS, max(size_px), "pixels along one side", _COPY_OR_CROP)


def require_at_most(limit: int, amount: float, what: str, cure: str) -> None:
    if amount > limit:
        raise CaseError(f"The slide has {amount:,.0f} {what}, and the limit is {limit:,}. {cure}")
