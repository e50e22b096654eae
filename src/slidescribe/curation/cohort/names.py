"""Pseudonyms. Their numbers are drawn from the system's randomness, so no seed or formula leads back to the order."""

import secrets
from collections import Counter
from collections.abc import Iterable

from slidescribe.cases.ids import match_key
from slidescribe.curation.cohort.ledger import Ledger, Numbered, Specimen, site_key

_DIGITS = 5


def case_name(number: int) -> str:
    return f"CASE_{number:0{_DIGITS}}"


def patient_name(number: int) -> str:
    return f"P{number:0{_DIGITS}}"


class Pseudonyms:
    """Whatever is drawn is noted in the ledger."""

    def __init__(self, ledger: Ledger, sites: Iterable[str | None]) -> None:
        self._numbers = ledger.numbers
        self._taken = {kind: set(numbers.values()) for kind, numbers in ledger.numbers.items()}
        self._pieces = Counter(int(placement.name.split("_")[2]) for placement in ledger.placements.values())
        known = self._numbers.setdefault("site", {})
        new = list({site_key(site) for site in sites} - known.keys())
        secrets.SystemRandom().shuffle(new)
        known |= {site: number for number, site in enumerate(new, len(known) + 1)}

    def site(self, specimen: Specimen) -> str:
        return f"{self._numbers['site'][site_key(specimen.site)]:02}"

    def new_file_name(self, specimen: Specimen) -> str:
        slide = self._number("slide", [match_key(specimen.slide)])
        self._pieces[slide] += 1
        return f"PIT_{self.site(specimen)}_{slide:0{_DIGITS}}_{self._pieces[slide]:02}.tiff"

    def case(self, specimen: Specimen) -> str:
        return case_name(self._number("case", [specimen.case_key]))

    def patient(self, keys: list[str]) -> str:
        """One person may go by several keys."""
        return patient_name(self._number("patient", keys))

    def _number(self, kind: Numbered, keys: list[str]) -> int:
        numbers, taken = self._numbers.setdefault(kind, {}), self._taken.setdefault(kind, set())
        if known := [numbers[key] for key in keys if key in numbers]:
            return known[0]
        # The range grows before it fills up.
        while (number := secrets.randbelow(max(10**_DIGITS - 1, 2 * len(taken))) + 1) in taken:
            pass
        taken.add(number)
        numbers[keys[0]] = number
        return number
