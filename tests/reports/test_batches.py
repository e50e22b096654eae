"""A large table is shared among processes, and reads as it would in one."""

import os
import subprocess
import sys

import loky
import pytest

from slidescribe import using_stages
from slidescribe.reports import batches
from slidescribe.reports.extraction.pipeline import DEFAULT_STAGES
from slidescribe.reports.parsing import MAX_CHARACTERS, parse_cache, parse_or_refusal

TEXTS = [f"A. Colon, biopsy: Tubular adenoma, {size} mm.\nB. Stomach: Zorbic lesion." for size in range(400)]


@pytest.fixture(autouse=True)
def every_table_is_large(monkeypatch):
    monkeypatch.setattr(loky, "cpu_count", lambda: 2)
    monkeypatch.setattr(batches, "_CHARACTERS_A_PROCESS", 1000)
    monkeypatch.setattr(batches, "_CHARACTERS_A_BATCH", 1000)
    parse_cache.clear()


def test_workers_read_as_this_process_does(vocabulary, monkeypatch):
    read_here = []
    monkeypatch.setattr(batches, "parse_or_refusal", lambda text, _: read_here.append(text) or parse_alone(text))

    def parse_alone(text):
        return parse_or_refusal(text, vocabulary)

    # The pool hands out its first batches at once, before this process can take them back.
    texts = ["x" * (MAX_CHARACTERS + 1), "", *TEXTS, *TEXTS[:3]]
    shared = batches.parse_all(texts, vocabulary)
    parse_cache.clear()
    assert list(shared.items()) == [(text, parse_alone(text)) for text in dict.fromkeys(texts)]
    assert len(read_here) < len(shared)


def test_a_stage_of_ones_own_runs_in_this_process(vocabulary):
    processes = []

    def sections(text, vocabulary):
        processes.append(os.getpid())
        return DEFAULT_STAGES.sections(text, vocabulary)

    with using_stages(sections=sections):
        batches.parse_all(TEXTS, vocabulary)
    assert processes == [os.getpid()] * len(TEXTS)


@pytest.mark.skipif(sys.platform != "linux", reason="Only there is a worker forked.")
def test_a_forked_worker_reads_as_its_parent_does():
    script = """
from slidescribe.parallel.loky_import import loky
from slidescribe.parallel.worker import can_fork
from slidescribe.reports import batches, parsing, vocabulary

loky.cpu_count, batches._CHARACTERS_A_PROCESS, batches._CHARACTERS_A_BATCH = lambda: 2, 1000, 1000
texts, known, here = [f"Colon, biopsy: Lipoma, {size} mm." for size in range(600)], vocabulary.load_vocabulary(), []
batches.parse_or_refusal = lambda text, known: here.append(text) or parsing.parse(text, known)
assert can_fork()
shared = batches.parse_all(texts, known)
parsing.parse_cache.clear(), parsing.in_use.clear()
assert len(here) < len(texts) and shared == {text: parsing.parse(text, known) for text in texts}
"""
    subprocess.run([sys.executable, "-c", script], check=True, timeout=60)
