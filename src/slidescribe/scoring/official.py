"""The formulas of the official REG score, quirks included. Its ROUGE and BLEU are not the usual ones."""

from collections import Counter
from dataclasses import dataclass
from typing import Self

from rapidfuzz.distance import LCSseq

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


@dataclass(frozen=True)
class TokenizedText:
    """What both scores need of one text, so that it is split only once."""

    lower_words: list[str]
    four_grams: Counter[tuple[str, ...]]

    @classmethod
    def of(cls, text: str) -> Self:
        words = text.split()
        return cls(text.lower().split(), Counter(zip(words, words[1:], words[2:], words[3:], strict=False)))


def rouge(reference: TokenizedText, prediction: TokenizedText) -> float:
    """F1 of the longest common subsequence of lower-cased words."""
    common = LCSseq.similarity(reference.lower_words, prediction.lower_words)
    return 2 * common / (len(reference.lower_words) + len(prediction.lower_words)) if common else 0.0


def bleu(reference: TokenizedText, prediction: TokenizedText) -> float:
    """Precision of case-sensitive 4-grams. One that both texts repeat counts at every position, so this can pass 1."""
    expected, written = reference.four_grams, prediction.four_grams
    matches = sum(written[gram] * min(written[gram], expected[gram]) for gram in written.keys() & expected.keys())
    return matches / written.total() if matches else 0.0
