"""The kind of a cancer, where a report gives it apart from the noun."""

import pytest


@pytest.mark.parametrize(
    ("text", "term"),
    [
        ("Kidney, nephrectomy: Renal cell carcinoma, chromophobe type.", "chromophobe renal cell carcinoma"),
        ("Kidney, nephrectomy: Renal cell carcinoma (clear cell).", "clear cell renal cell carcinoma"),
        ("Kidney, nephrectomy: Renal cell carcinoma.\nHistologic type: Papillary", "papillary renal cell carcinoma"),
        ("Breast, mastectomy: Invasive carcinoma.\nHistologic type: lobular", "invasive lobular carcinoma"),
        ("Uterus, hysterectomy: Adenocarcinoma of the endometrium, endometrioid type.", "endometrioid adenocarcinoma"),
        ("Uterus, hysterectomy: Adenocarcinoma, mixed serous and endometrioid types.", "mixed cell adenocarcinoma"),
        ("Colon, colectomy: Carcinoma.\nSNOMED codes: T-67000, M-81403", "adenocarcinoma"),
        ("Lung, lobectomy: Carcinoma. ICD-O M8070/3", "squamous cell carcinoma"),
        ("Brain, biopsy: Grade 4 astrocytoma (glioblastoma).", "glioblastoma"),
        ("Thyroid, lobectomy: Papillary carcinoma.", "papillary thyroid carcinoma"),
        ("Lung, lobectomy: Carcinoma.\nComment: This is a squamous cell carcinoma.", "squamous cell carcinoma"),
    ],
)
def test_a_familys_name_is_narrowed(taught, text, term):
    assert taught(text) == [term]


@pytest.mark.parametrize(
    "rest",
    [
        ", not of chromophobe type.",
        " with clear cell features.",
        ", with papillary areas.",
        ", possibly chromophobe.",
        ". M-8310/3, M-8317/3",
        ". M-8070/3",
        ".\nClinical history: M-8310/3",
        ".\nHistologic type: cannot be determined",
        ".\nClinical history: Chromophobe renal cell carcinoma.",
        ".\nComment: A chromophobe renal cell carcinoma was considered.",
    ],
)
def test_a_kind_that_is_denied_doubted_or_only_resembled_narrows_nothing(fields, rest):
    findings = fields(f"Kidney, nephrectomy: Renal cell carcinoma{rest}").findings
    assert [finding.term for finding in findings[:1]] == ["renal cell carcinoma"]
