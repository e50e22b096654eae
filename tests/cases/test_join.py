from pathlib import Path

import pytest

from slidescribe.cases.case import Source
from slidescribe.cases.entries import Entry
from slidescribe.cases.join import join_cases
from slidescribe.errors import SlidescribeError


def slides(*names):
    return [Source(Path(name).name, Path(name)) for name in names]


def test_what_has_no_partner_is_named():
    reports = [Entry("a", report="x"), Entry("c.svs", report="y"), Entry("d", report=" ")]
    cohort = join_cases(slides("a.svs", "b.svs", "d.svs"), reports, [Entry("elsewhere", mpp="junk")])
    assert [(case.id, case.report) for case in cohort.reported] == [("a.svs", "x")]
    assert cohort.unreported == ("b.svs", "d.svs")
    assert cohort.unmatched_reports == ("c.svs",)


def test_pieces_share_a_patient_but_stay_separate_cases():
    cohort = join_cases(slides("PIT_09_00001_01.tiff", "PIT_09_00001_02.tiff"))
    assert [(case.patient, case.site) for case in cohort.cases] == [("PIT_09_00001", "09")] * 2
    assert "PIT" in cohort.patient_rule


@pytest.mark.parametrize("reports", [[Entry("k1", report="x")], [Entry("a", report="x"), Entry("b", report="x ")]])
def test_slides_that_share_a_case_are_pooled(reports):
    table = [Entry("a", case="K1", mpp="0,25 µm"), Entry("b", case="k1", organ="Lung")]
    cohort = join_cases(slides("a.svs", "b.svs"), reports, table)
    (case,) = cohort.cases
    assert (case.id, case.report, case.organ) == ("K1", "x", "Lung")
    assert [source.mpp for source in case.sources] == [0.25, None]
    assert cohort.unmatched_reports == ()


def test_a_patient_typed_two_ways_is_one():
    cohort = join_cases(slides("a", "b"), table=[Entry("a", patient="p1"), Entry("b", patient="P1")])
    assert {case.patient for case in cohort.cases} == {"p1"}


@pytest.mark.parametrize("name", ["TCGA-A1-000{}-0{}Z", "PIT_09_0000{}_0{}"])
def test_an_empty_patient_cell_parts_no_case_from_its_kin(name):
    ids = [name.format(1, 1), name.format(1, 2), name.format(2, 1)]
    blank, stated, other = join_cases(slides(*ids), table=[Entry(ids[1], patient="Ann")]).cases
    assert blank.patient == stated.patient == "Ann" != other.patient


def test_exclusion_by_slide_or_by_case():
    table = [Entry("a", case="K"), Entry("b", case="K")]
    cohort = join_cases(slides("a", "b", "c", "d"), [Entry("gone", report="x")], table, {"k", "c", "gone"})
    assert [case.id for case in cohort.cases] == ["d"]
    assert (cohort.excluded, cohort.unmatched_reports) == (("a", "b", "c"), ())


def test_a_slide_given_twice_counts_once():
    assert len(join_cases(slides("x/a.svs", "x/../x/a.svs")).cases) == 1


@pytest.mark.parametrize(
    ("names", "table", "cause"),
    [
        (["x/a.svs", "y/a.tiff"], [], "x.a.svs and y.a.tiff"),
        (["a", "b"], [Entry("a", case="K", patient="1"), Entry("b", case="K", patient="2")], "disagree on its patient"),
        (["a", "b"], [Entry("a", case="b")], "both a slide and another slide's case"),
        (["a"], [Entry("a", mpp="20x")], "mpp of a is '20x'"),
        (["007.svs"], [Entry("7")], "leading zeros"),
    ],
)
def test_what_is_ambiguous_is_refused(names, table, cause):
    with pytest.raises(SlidescribeError, match=cause):
        join_cases(slides(*names), table=table)


def test_an_exclusion_that_lost_its_zeros_is_refused():
    with pytest.raises(SlidescribeError, match="leading zeros"):
        join_cases(slides("007.svs"), excluded={"7"})
