import pytest

from slidescribe.cases.ids import match_key, name_some, patient_of, site_of


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("a.svs", "a"),
        ("A.TIFF", " a.tiff "),
        ("\N{FULLWIDTH LATIN CAPITAL LETTER S}\N{FULLWIDTH DIGIT ONE}", "S1.svs"),
        ("scan.ome.tif", "scan.ome"),
        ("clean.v2 é.TIF", "clean.v2 e\N{COMBINING ACUTE ACCENT}"),
    ],
)
def test_ids_match_with_or_without_a_slide_suffix(one, other):
    assert match_key(one) == match_key(other)


@pytest.mark.parametrize(("one", "other"), [("a.v2", "a"), ("S24.101", "S24.102"), ("007", "7"), (".svs", "")])
def test_only_a_known_suffix_is_cut(one, other):
    assert match_key(one) != match_key(other)


@pytest.mark.parametrize(
    ("id", "patient", "site"),
    [
        ("TCGA-ZZ-A1B2-01Z-00-DX1.0a1b.svs", "TCGA-ZZ-A1B2", "ZZ"),
        ("PIT_09_00001_02.tiff", "PIT_09_00001", "09"),
        ("PITUITARY_1_2.svs", None, None),
    ],
)
def test_names_give_patient_and_site(id, patient, site):
    assert (patient_of(id), site_of(id)) == (patient, site)


def test_a_long_list_is_cut_short():
    assert name_some("abcdefg") == "a, b, c, d, e and 2 more"
