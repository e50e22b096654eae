"""The two components of the REG score that need a model, and the weighted sum of all four."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import NDArray

if TYPE_CHECKING:
    from slidescribe.scoring.official_models import Embedder, EntityFinder

ENTITY_MODEL = "en_core_sci_lg"
EMBEDDING_MODEL = "aaditya/Llama3-OpenBioLLM-8B"

OVERLAP_WEIGHT = 0.15
KEY_WEIGHT = 0.4
EMB_WEIGHT = 0.3
_STRETCHED_ABOVE = 0.5


@dataclass(frozen=True)
class OfficialModels:
    """The models behind KEY and EMB, each by name or folder. Any but the challenge's own are stand-ins."""

    entity_model: str = ENTITY_MODEL
    embedding_model: str = EMBEDDING_MODEL
    device: str | None = None

    @classmethod
    def if_asked(
        cls, official: bool, entity_model: str | None, embedding_model: str | None, device: str | None
    ) -> Self | None:
        """To name either model is to ask for the official score."""
        if official or entity_model or embedding_model:
            return cls(entity_model or ENTITY_MODEL, embedding_model or EMBEDDING_MODEL, device)
        return None


def ranking_score(rouge: float, bleu: float, key: float, emb: float) -> float:
    return OVERLAP_WEIGHT * (rouge + bleu) + KEY_WEIGHT * key + EMB_WEIGHT * emb


def key_score(reference: frozenset[str], prediction: frozenset[str]) -> float:
    """Jaccard of the entities. Two texts without any score 0, even equal ones."""
    return len(reference & prediction) / max(len(reference | prediction), 1)


def emb_score(cosine: float) -> float:
    """Cosines over 0.5 are stretched to cover 0 to 1 and the rest are left alone, so 0.49 beats 0.51."""
    return (cosine - _STRETCHED_ABOVE) / (1 - _STRETCHED_ABOVE) if cosine > _STRETCHED_ABOVE else cosine


class OfficialScorer:
    """Runs each distinct text through each model once, however many pairs and systems it occurs in."""

    def __init__(self, entity_finder: "EntityFinder", embedder: "Embedder") -> None:
        self._entity_finder, self._embedder = entity_finder, embedder
        self._entities: dict[str, frozenset[str]] = {}
        self._directions: dict[str, NDArray[np.float32]] = {}

    @property
    def stand_in(self) -> bool:
        return not (self._entity_finder.is_official and self._embedder.is_official)

    @property
    def signature(self) -> str:
        models = "stand-ins" if self.stand_in else "official"
        return f"models:{models}|key:{self._entity_finder.signature}|emb:{self._embedder.signature}"

    def read(self, texts: Iterable[str]) -> None:
        """Texts that differ only in white space are distinct: a model may see line breaks."""
        if new := [text for text in dict.fromkeys(texts) if text not in self._entities]:
            # JSON can hold half of a surrogate pair, which neither tokenizer takes.
            whole = [text.encode(errors="replace").decode() for text in new]
            self._directions.update(zip(new, self._embedder.directions(whole), strict=True))
            self._entities.update(zip(new, self._entity_finder.entities(whole), strict=True))

    def key(self, reference: str, prediction: str) -> float:
        return key_score(self._entities[reference], self._entities[prediction])

    def emb(self, reference: str, prediction: str) -> float:
        return emb_score(float(self._directions[reference] @ self._directions[prediction]))
