"""Parsing many reports at once, on every core where that pays."""

import gc
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import nullcontext

from slidescribe.cases.parts import split_part
from slidescribe.garbage import making_no_cycles
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES, current_stages
from slidescribe.reports.parsing import Parsed, in_use, parse_cache, parse_or_refusal
from slidescribe.reports.vocabulary import Vocabulary

_CHARACTERS_A_PROCESS = 750_000
"""Below this much text a process, starting one costs more than it saves."""
_CHARACTERS_A_BATCH = 25_000
_MOST_PROCESSES = 8

_vocabulary_of_worker: Vocabulary


def parse_all(texts: Iterable[str], vocabulary: Vocabulary) -> dict[str, Parsed]:
    """Parse each distinct text once. One that is too long has that for its problem."""
    stages, distinct = current_stages.get(), list(dict.fromkeys(texts))
    wholes = list(dict.fromkeys(split_part(text)[1] for text in distinct))
    new = [text for text in wholes if (key := (text, vocabulary, stages)) not in parse_cache and key not in in_use]
    # A user's own stage may be one that no other process can load.
    workers = _count_workers(sum(map(len, new))) if stages is DEFAULT_STAGES else 0
    with making_no_cycles() if stages is DEFAULT_STAGES else nullcontext():
        shared = dict(_parse_in_pool(new, vocabulary, workers)) if workers else {}
        parsed = {text: shared.get(text) or parse_or_refusal(text, vocabulary) for text in wholes}
    in_use.update({(text, vocabulary, stages): found for text, found in parsed.items() if found.text})
    return {text: parsed.get(text) or parse_or_refusal(text, vocabulary) for text in distinct}


def _count_workers(characters: int) -> int:
    if (worthwhile := characters // _CHARACTERS_A_PROCESS) < 2:
        return 0
    import multiprocessing

    from slidescribe.parallel.loky_import import loky

    may_have_children = not multiprocessing.current_process().daemon
    return min(worthwhile, int(loky.cpu_count()), _MOST_PROCESSES) - 1 if may_have_children else 0


def _parse_in_pool(texts: Sequence[str], vocabulary: Vocabulary, workers: int) -> Iterator[tuple[str, Parsed]]:
    """Parse in workers and in this process at once: they take batches from the front, and it from the back."""
    import multiprocessing

    from slidescribe.parallel.loky_import import loky
    from slidescribe.parallel.worker import can_fork, ctrl_c_blocked, sigint_blocked

    batches = list(_batches(texts))
    fork = multiprocessing.get_context("fork") if can_fork() else None
    if fork:
        # A copy of this process inherits the lexicon, and the commonest words with their meanings.
        yield from ((text, parse_or_refusal(text, vocabulary)) for text in batches.pop())
    pool = loky.ProcessPoolExecutor(
        workers, context=fork, initializer=_become_worker, initargs=(vocabulary, os.getpid())
    )
    with sigint_blocked() if fork else ctrl_c_blocked():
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


def _become_worker(vocabulary: Vocabulary, parent_pid: int) -> None:
    from slidescribe.parallel.worker import serve_parent

    global _vocabulary_of_worker
    serve_parent(parent_pid)
    gc.disable()
    _vocabulary_of_worker = vocabulary


def _parse_in_worker(texts: Sequence[str]) -> list[Parsed]:
    return [parse_or_refusal(text, _vocabulary_of_worker) for text in texts]
