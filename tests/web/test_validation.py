import pytest

from slidescribe.reports.parsing import MAX_CHARACTERS

BENIGN = "Prostate, biopsy; No tumor present"
CLASHING = "Prostate, biopsy; Adenocarcinoma, Gleason 4+4, grade group 2"


def look(client, id="core.tiff"):
    return client.get("/api/case", params={"id": id}).json()


def decide(client, seen, verdict, **more):
    after = seen["history"][-1]["number"] if seen["history"] else None
    sent = {"case": seen["id"], "draft_hash": seen["draft_hash"], "after": after, "verdict": verdict}
    return client.post("/api/decisions", json=sent | {"reviewer": "Dr Ito"} | more)


def test_accepting_an_uncertain_draft_signs_its_best_guess(client):
    seen = look(client)
    saved = decide(client, seen, "accepted", report="ignored").json()
    assert (saved["signed"], saved["history"][0]["draft_text"]) == (seen["best_guess"]["text"], seen["report"])
    first = client.get("/api/worklist").json()["cases"][0]
    assert (first["verdict"], first["headline"]) == ("accepted", "Acinar adenocarcinoma")


def test_a_correction_that_changes_nothing_is_an_acceptance(client):
    seen = look(client)
    assert decide(client, seen, "corrected", report=seen["best_guess"]["text"]).json()["row"]["verdict"] == "accepted"


@pytest.mark.parametrize(
    ("id", "verdict", "more", "cause"),
    [
        ("odd", "accepted", {}, "no draft to accept"),
        ("core.tiff", "corrected", {"report": "Prostate, biopsy;"}, "no diagnosis"),
        ("core.tiff", "corrected", {"report": f"{BENIGN}\nNote) Uncertain draft"}, "is no draft"),
        ("core.tiff", "corrected", {"report": CLASHING}, "grade group is 4"),
        ("core.tiff", "corrected", {"report": "Prostate, biopsy; Zebra body"}, "No diagnosis was understood"),
        ("core.tiff", "corrected", {"report": "Colon; 1. Adenoma\n2. Adnocrcnoma, G2"}, 'be "adenocarcinoma"?'),
        ("core.tiff", "corrected", {"report": "w" * (MAX_CHARACTERS + 1)}, "over the limit"),
        ("core.tiff", "corrected", {"report": f"A. {BENIGN}\nB. Colon, biopsy; Adenoma"}, "cannot be trained on"),
        ("core.tiff", "corrected", {"report": "Colon, biopsy: cannot exclude adenocarcinoma"}, "is hedged"),
        ("core.tiff", "accepted", {"reviewer": " "}, "reviewer"),
    ],
)
def test_what_cannot_stand_is_refused_and_not_saved(client, id, verdict, more, cause):
    assert cause in decide(client, look(client, id), verdict, **more).json()["detail"]
    assert look(client, id)["history"] == []


def test_the_reviewer_has_the_last_word_on_a_contradiction(client):
    saved = decide(client, look(client), "corrected", report=CLASHING, ignore_warnings=True)
    assert saved.json()["signed"] == CLASHING


def test_other_unknown_text_beside_a_diagnosis_needs_no_confirming(client):
    assert decide(client, look(client), "corrected", report=f"{BENIGN}. Seen with Dr Rao.").is_success


def test_the_headline_is_the_gravest_diagnosis_without_harmless_words(client):
    text = f"A. {BENIGN}\nB. Colon, biopsy; Adenocarcinoma. Seen with Dr Rao."
    row = decide(client, look(client), "corrected", report=text, ignore_warnings=True).json()["row"]
    assert (row["organ"], row["headline"]) == ("Colon", "Adenocarcinoma")


def test_a_decision_on_a_draft_that_has_been_replaced_is_refused(client, write_drafts):
    seen = look(client)
    write_drafts(core=BENIGN)
    assert decide(client, seen, "accepted").status_code == 409
    assert decide(client, look(client), "accepted").json()["signed"].endswith("No tumor present")


@pytest.mark.parametrize(("verdict", "afterwards"), [("accepted", "accepted"), ("rejected", None)])
def test_a_report_outlives_its_draft_and_a_rejection_does_not(client, write_drafts, verdict, afterwards):
    signed = decide(client, look(client), verdict).json()["signed"]
    write_drafts()
    assert look(client)["row"]["verdict"] == verdict
    write_drafts(core=BENIGN)
    assert (look(client)["row"]["verdict"], look(client)["signed"]) == (afterwards, signed)
