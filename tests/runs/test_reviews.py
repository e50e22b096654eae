import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime

import pytest

from slidescribe.errors import SlidescribeError
from slidescribe.runs.draft import Draft
from slidescribe.runs.reviews import ConflictError, Reviews, Ruling, Verdict

DRAFT = Draft(id="O'Neil é", status="confident", report="Adenoma", confidence=0.9)
CORRECTION = Ruling(Verdict.CORRECTED, "Adenocarcinoma", "Dr Ito", "Deep edge")


def test_a_decision_keeps_who_when_and_the_whole_draft(tmp_path):
    before = datetime.now(UTC).replace(microsecond=0)
    Reviews(tmp_path).add(CORRECTION, DRAFT, "abc", after=None)
    Reviews(tmp_path).add(Ruling(Verdict.REOPENED, None, "Dr Roy"), DRAFT, "abc", after=1)

    first, second = Reviews(tmp_path).history(DRAFT.id)
    assert (first.report, first.reviewer, first.comment) == ("Adenocarcinoma", "Dr Ito", "Deep edge")
    assert before <= datetime.fromisoformat(first.decided_at) <= datetime.now(UTC)
    assert Reviews(tmp_path).latest() == {DRAFT.id: second}
    with closing(sqlite3.connect(tmp_path / "reviews.sqlite")) as database:
        assert Draft.model_validate_json(database.execute("SELECT draft_json FROM decisions").fetchone()[0]) == DRAFT
        for change in ("UPDATE decisions SET report = ''", "DELETE FROM decisions"):
            with pytest.raises(sqlite3.IntegrityError, match="never changed"):
                database.execute(change)


def test_of_those_who_saw_the_same_state_one_is_saved(tmp_path):
    with ThreadPoolExecutor(8) as pool:
        attempts = [pool.submit(Reviews(tmp_path).add, CORRECTION, DRAFT, "abc", None) for _ in range(8)]
    assert sum(isinstance(attempt.exception(), ConflictError) for attempt in attempts) == 7
    assert len(Reviews(tmp_path).history(DRAFT.id)) == 1


def test_reading_makes_no_file(tmp_path):
    assert (Reviews(tmp_path).latest(), list(tmp_path.iterdir())) == ({}, [])


def test_a_newer_or_damaged_file_is_refused_and_left_alone(tmp_path):
    reviews = Reviews(tmp_path)
    with closing(sqlite3.connect(reviews.path)) as database:
        database.execute("PRAGMA user_version = 99")
    with pytest.raises(SlidescribeError, match="newer"):
        reviews.latest()
    reviews.path.write_text("not a database")
    with pytest.raises(SlidescribeError, match="damaged"):
        reviews.add(CORRECTION, DRAFT, "abc", after=None)
    assert reviews.path.read_text() == "not a database"
