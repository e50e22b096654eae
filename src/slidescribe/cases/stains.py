"""Telling a slide's stain from the words in its name, or from why it was found inadequate."""

import re

_GAP = r"[-_ .]?"
_IMMUNOSTAINS = (
    "ihc|immuno(?:stain)?s?|[fc]?ish|eber|(?:neg|pos)(?:ative|itive)?~c(?:on)?tro?l",
    r"p~(?:16|40|53|57|63|120)|p504s|ck~(?:903|\d\d?|hmw|ae1)|(?:hmw|pan)~c?k|34~be~12|ae~1(?:~ae~3|~3)?|cam~5~2|mnf~116",
    r"cd~\d{1,3}a?|ki~67|mib~1|s~100|sox~1[01]|hmb~45|melan~a|mart~1|prame|d2~40|dog~1|c~kit|bcl~[26]|mum~1|pax~[258]",
    "amacr(?:~p63)?|racemase|pin~[34]|psa|psap|nkx~3(?:~1)?|erg|er(?:~pg?r)?|pg?r|her~2(?:~neu)?|gata~3|e~cad(?:herin)?|smm(?:hc)?|sma|desmin",
    r"ttf~1?|napsin(?:~a)?|alk|ros~1|pd~l1|cdx~2|satb~2|mlh~1|pms~2|msh~[26]|mmr|braf|wt~1|muc~\d|ema|cea|ber~ep4",
    "syn(?:apto(?:physin)?)?|chromo(?:granin)?|cga|insm~1|calret(?:inin)?|vim(?:entin)?|gfap|cmv|hsv|hp|h~pylori",
    "kappa|lambda|cyclin~d1|b(?:eta)?~catenin|myogenin|inhibin|arginase|heppar~1?|glypican~3?",
    "(?:pin~|prostate~)?cocktail|triple~stain|dab|ipx|ebv|hhv~8|c4d|ig[gam]4?|pd~1|tdt|mpo|unstained",
)
_SPECIAL_STAINS = (
    "(?:ab|d)?~pas(?:~d)?|gms|grocott|afb|zn|ziehl|fite|giemsa|gram|warthin|alcian|mucicarmine|congo|perls|iron",
    "(?:masson~)?trichrome|masson|retic(?:ulin)?|evg|vvg|elastic|van~gieson|sirius|orcein|toluidine",
)
# A digit may stand before a stain, as in A1p63. None may follow a number in it, or CD3 would be found in CD300.
_ANY = "|".join((*_IMMUNOSTAINS, *_SPECIAL_STAINS)).replace("~", _GAP)
_OTHER_STAIN = re.compile(rf"(?<![a-z])(?:{_ANY})(?![a-z])(?!(?<=\d)\d)", re.IGNORECASE)
_HE = re.compile(r"(?<![a-z])(?:h(?:[-_ &+.n]|and){0,3}e|hes|hps)(?![a-z])", re.IGNORECASE)


def other_stain(words: str) -> str | None:
    """Return the immunostain or special stain that these words name, as they spell it.

    Beside "H&E", two letters such as ER are more likely a person's initials.
    """
    found = (one[0].strip("-_ .") for one in _OTHER_STAIN.finditer(words))
    return next((stain for stain in found if len(stain) > 2 or not names_he(words)), None)


def names_he(words: str) -> bool:
    return _HE.search(words) is not None


def without_stains(words: str) -> str:
    return _HE.sub(" ", _OTHER_STAIN.sub(" ", words))


def is_another_stain(reason: str) -> bool:
    """Whether a slide was found inadequate for its colours alone. Its case loses no H&E without it."""
    return reason.startswith("Not H&E") or reason.endswith("not H&E.")
