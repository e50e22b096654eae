from collections import defaultdict

from slidescribe.cases.case import Case
from slidescribe.features.case_bags import CaseBags
from slidescribe.models.dataset import Example
from slidescribe.models.default.augmentation import site_weights
from slidescribe.models.folds import split_into_folds
from slidescribe.reports.report import Finding, Report


def examples(site, organ, patients, slides=1):
    report = Report(organ, "biopsy", (Finding("adenocarcinoma"),))
    cases = (Case(f"{site}{organ}{n}", (), f"{site}{organ}{n // slides}", site) for n in range(patients * slides))
    return [Example(CaseBags(case, {}), report, {}, {}, 1.0, False, 0) for case in cases]


def folds_by(attribute, split):
    found = defaultdict(set)
    for number, fold in enumerate(split.folds):
        for example in fold:
            found[getattr(example.bags.case, attribute)].add(number)
    return found


def test_hospitals_are_held_out_whole_unless_an_organ_depends_on_them():
    cohort = examples("large", "Lung", 95, slides=2) + examples("small", "Lung", 5) + examples("only", "Stomach", 10)
    split = split_into_folds(cohort, seed=0)
    assert split.whole_sites == {"small"}
    assert {site: len(folds) for site, folds in folds_by("site", split).items()} == {"large": 5, "small": 1, "only": 5}
    assert all(len(folds) == 1 for folds in folds_by("patient", split).values())
    assert sorted(map(id, cohort)) == sorted(id(example) for fold in split.folds for example in fold)


def test_a_model_of_one_member_gives_up_no_hospital():
    cohort = [example for site in "abcde" for example in examples(site, "Lung", 20)]
    assert split_into_folds(cohort, seed=0).whole_sites == set("abcde")
    assert not split_into_folds(cohort, seed=0, by_site=False).whole_sites


def test_a_handful_of_patients_spare_none():
    assert split_into_folds(examples("a", "Lung", 9, slides=20), seed=0).folds == []


def test_a_large_hospital_counts_for_less_without_changing_how_common_a_report_is():
    large, small, other = examples("large", "Lung", 16), examples("small", "Lung", 4), examples("large", "Colon", 3)
    weights = site_weights(large + small + other)
    assert weights[small[0]] == 2 * weights[large[0]]
    assert round(sum(weights[example] for example in large + small), 6) == 20
    assert weights[other[0]] == 1
