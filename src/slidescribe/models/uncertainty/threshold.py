"""The least confidence of a confident draft, chosen by hypothesis tests ("Learn then Test", Angelopoulos et al.)."""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import NDArray

TARGET_PRECISION = 0.9
RISK = 0.2
"""How often held-out patients may, by luck, pass a threshold whose drafts are right less often than the target."""
_CANDIDATES = np.arange(99, 79, -1) / 100
_RISK_SPENT_ON_FALLBACK = 0.25
_USUAL_ERROR = 0.04
"""Among sure drafts, confidence says little: the surest have their errors too. Taken at its word, it starts on few."""

Floats = NDArray[np.float64]


def confidence_threshold(
    confidence: Floats, right: NDArray[np.bool_], patients: Sequence[Hashable], risk: float = RISK
) -> float | None:
    """The lowest threshold at which held-out drafts are shown to reach the target, or None.

    The tests begin where the confidences alone promise the strongest evidence, and go down until one fails.
    Part of the risk is first spent on half as many drafts, and is passed on if they pass (Wiens's fallback procedure).
    """
    from scipy.special import betainc

    kept = confidence >= _CANDIDATES[:, None]
    if not kept.any():
        return None
    cases = kept.sum(axis=1)
    effect = _design_effects(kept, right - confidence, int((~right).sum()), patients)

    def p_values(errors: Floats) -> Floats:
        """Of the binomial test, on the effective numbers of cases and errors."""
        tail: Floats = betainc(np.maximum(cases - errors, 1e-9) / effect, errors / effect + 1, TARGET_PRECISION)
        return tail

    expected_errors = (1 - confidence + _USUAL_ERROR) / 2
    observed, start = p_values(kept @ (1.0 - right)), int(p_values(kept @ expected_errors).argmin())
    fallback = int(np.abs(cases[: start + 1] - cases[start] / 2).argmin())
    passed = None
    if cases[fallback] < cases[start]:
        if observed[fallback] <= _RISK_SPENT_ON_FALLBACK * risk:
            passed = fallback
        else:
            risk *= 1 - _RISK_SPENT_ON_FALLBACK
    for number in range(start, len(_CANDIDATES)):
        if observed[number] > risk:
            break
        passed = number
    if passed is None:
        return None
    # Below the least sure draft that was tested, only a confidence that itself reaches the target is trusted.
    tested = _CANDIDATES[(cases == cases[passed]).argmax()]
    return float(max(_CANDIDATES[passed], min(tested, TARGET_PRECISION)))


def _design_effects(kept: NDArray[np.bool_], residuals: Floats, errors: int, patients: Sequence[Hashable]) -> Floats:
    """How many cases count as one, at each threshold, since a patient's drafts are right or wrong together (Kish)."""
    numbers = {patient: number for number, patient in enumerate(dict.fromkeys(patients))}
    patient_of = np.array([numbers[patient] for patient in patients])
    sizes, residuals = np.bincount(patient_of), residuals - residuals.mean()
    products = np.square(np.bincount(patient_of, residuals)).sum() - residuals @ residuals
    estimate = np.clip(products / max(sizes @ (sizes - 1) * residuals.var(), 1e-12), 0, 1)
    # With no error to estimate it from, the correlation is taken to be 1.
    correlation = (errors * estimate + 1) / (errors + 1)
    counts = np.array([np.bincount(patient_of, row) for row in kept])
    effects: Floats = 1 + correlation * (counts * (counts - 1)).sum(axis=1) / counts.sum(axis=1).clip(min=1)
    return effects
