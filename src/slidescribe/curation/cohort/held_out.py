"""The sites that are for the second phase alone. None of their slides may reach training by a slip in the table."""

import re
import unicodedata
from collections.abc import Iterable

from rapidfuzz.distance import OSA

from slidescribe.cases.ids import name_some
from slidescribe.curation.cohort.ledger import HOW_TO_START_AGAIN, Ledger, Specimen, site_key
from slidescribe.errors import SlidescribeError

_SHORTEST_WORD_WITH_A_SLIP = 4


def hold_out_sites(sites: Iterable[str], ledger: Ledger) -> None:
    """Note further sites, and refuse slides of which it is unclear whether they are from a held-out one."""
    specimens = ledger.specimens.values()
    known = {site_key(specimen.site): specimen.site for specimen in specimens if specimen.site}
    for site in (site for site in sites if site_key(site) not in ledger.held_out_sites):
        if site_key(site) not in known:
            others = f"The sites are {name_some(sorted(known.values()))}" if known else "Add a site column"
            raise SlidescribeError(f"No slide is from {site!r}, which --hold-out names. {others}.")
        theirs = (specimen.key for specimen in specimens if site_key(specimen.site) == site_key(site))
        if any(ledger.placements[key].split != "phase2" for key in theirs if key in ledger.placements):
            raise SlidescribeError(f"{site!r} already has slides in other splits. {HOW_TO_START_AGAIN}")
        ledger.held_out_sites.append(site_key(site))
    for held in ledger.held_out_sites:
        if alike := [repr(known[key]) for key in known if key not in ledger.held_out_sites and _are_alike(key, held)]:
            raise SlidescribeError(
                f"{known.get(held, held)!r} is held out, but the table also has {name_some(alike)}. "
                "Spell one site in one way, or give another site a clearly different name."
            )
    if ledger.held_out_sites and (blank := [one.id for one in specimens if one.report and not one.site]):
        raise SlidescribeError(
            f"These slides have no site, and may be from one that is held out: {name_some(blank)}. "
            "Fill in their site, or write 'other' where it is surely none of those."
        )
    if known and all(is_held_out(specimen, ledger) for specimen in specimens):
        raise SlidescribeError("--hold-out names every site, which leaves nothing to train on. Name fewer.")


def is_held_out(specimen: Specimen, ledger: Ledger) -> bool:
    return site_key(specimen.site) in ledger.held_out_sites


def _are_alike(one: str, other: str) -> bool:
    """But for accents, spacing, punctuation or one slip. "Site 1" and "Site 2", or "Lab A" and "Lab B", are not."""
    words, others = _bare_words(one), _bare_words(other)
    slips = OSA.distance("".join(words), "".join(others))
    differing = set(words) ^ set(others)
    is_in_a_name = all(map(str.isalpha, differing)) and any(len(w) >= _SHORTEST_WORD_WITH_A_SLIP for w in differing)
    return slips == 0 or (slips == 1 and is_in_a_name)


def _bare_words(site: str) -> list[str]:
    letters = "".join(mark for mark in unicodedata.normalize("NFD", site) if not unicodedata.combining(mark))
    return re.findall(r"\d+|[^\W\d_]+", letters)
