"""Parsing many reports at once, on every core where that pays."""

import gc
import signal
from collections.abc import Iterable, Iterator, Sequence

from slidescribe.cases.parts import split_part
from slidescribe.garbage import OBJECTS_BETWEEN_COLLECTIONS
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES, current_stages
from slidescribe.reports.parsing import Parsed, in_use, parse_cache, parse_or_refusal
from slidescribe.reports.vocabulary import Vocabulary
from slidescribe.reports.vocabulary.schema import VocabularyRows

_CHARACTERS_A_PROCESS = 750_000
"""Below this much text a process, starting one costs more than it saves."""
_CHARACTERS_A_BATCH = 50_000
_MOST_PROCESSES = 8
_IDLE_S = 10
"""An idle worker exits after this, as when its parent was killed."""

_vocabulary_of_worker: Vocabulary


def parse_all(texts: Iterable[str], vocabulary: Vocabulary) -> dict[str, Parsed]:
    """Parse each distinct text once. One that is too long has that for its problem."""
    stages, distinct = current_stages.get(), list(dict.fromkeys(texts))
    wholes = list(dict.fromkeys(split_part(text)[1] for text in distinct))
    new = [text for text in wholes if (key := (text, vocabulary, stages)) not in parse_cache and key not in in_use]
    # A user's own stage may be one that no other process can load.
    workers = _count_workers(sum(map(len, new))) if stages is DEFAULT_STAGES else 0
    shared = dict(_parse_in_pool(new, vocabulary, workers)) if workers else {}
    parsed = {text: shared.get(text) or parse_or_refusal(text, vocabulary) for text in wholes}
    in_use.update({(text, vocabulary, stages): found for text, found in parsed.items() if found.text})
    return {text: parsed.get(text) or parse_or_refusal(text, vocabulary) for text in distinct}


def _count_workers(characters: int) -> int:
    if (worthwhile := characters // _CHARACTERS_A_PROCESS) < 2:
        return 0
    import multiprocessing

    import loky

    may_have_children = not multiprocessing.current_process().daemon
    return min(worthwhile, int(loky.cpu_count()), _MOST_PROCESSES) - 1 if may_have_children else 0


def _parse_in_pool(texts: Sequence[str], vocabulary: Vocabulary, workers: int) -> Iterator[tuple[str, Parsed]]:
    """Parse in workers and in this process at once: they take batches from the front, and it from the back."""
    import loky

    from slidescribe.parallel.worker import ctrl_c_blocked

    batches = list(_batches(texts))
    pool = loky.ProcessPoolExecutor(workers, initializer=_become_worker, initargs=(vocabulary.rows,), timeout=_IDLE_S)
    with ctrl_c_blocked():
        futures = [pool.submit(_parse_in_worker, batch) for batch in batches]
    try:
        for batch, future in zip(reversed(batches), reversed(futures), strict=True):
            is_ours = future.cancel() or future.exception()  # A worker that was killed loses no report.
            parsed = [parse_or_refusal(text, vocabulary) for text in batch] if is_ours else future.result()
            for text, found in zip(batch, parsed, strict=True):
                if found.text:
                    parse_cache[text, vocabulary, DEFAULT_STAGES] = found
                yield text, found
    finally:
        for future in futures:
            future.cancel()
        pool.shutdown(wait=False)


def _batches(texts: Iterable[str]) -> Iterator[list[str]]:
    batch, characters = list[str](), 0
    for text in texts:
        batch.append(text)
        if (characters := characters + len(text)) >= _CHARACTERS_A_BATCH:
            yield batch
            batch, characters = [], 0
    yield batch


def _become_worker(rows: VocabularyRows) -> None:
    global _vocabulary_of_worker
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Windows cannot block it.
    gc.set_threshold(OBJECTS_BETWEEN_COLLECTIONS)
    _vocabulary_of_worker = Vocabulary(rows)


def _parse_in_worker(texts: Sequence[str]) -> list[Parsed]:
    return [parse_or_refusal(text, _vocabulary_of_worker) for text in texts]
