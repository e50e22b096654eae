"""The organisers' page: who made which mistake, and whether its tables fit."""

import json

import pytest

import slidescribe

CANCER, POLYP = "Colon, biopsy; Adenocarcinoma, well differentiated", "Colon, biopsy; Hyperplastic polyp"
SHARED = [f"Lung, biopsy; {term}" for term in ("Adenocarcinoma", "Small cell carcinoma", "Malignant lymphoma")]
SHARED += [f"Stomach, biopsy; {term}" for term in ("Squamous cell carcinoma", "Malignant melanoma", "Carcinoid tumor")]
GRADED = [
    "Prostate, biopsy; Acinar adenocarcinoma, Gleason score 3+4 (Gleason pattern 4: 20%), tumor volume: 30%",
    "Breast, biopsy; Invasive ductal carcinoma, grade II (Tubule formation: 3, Nuclear grade: 2, Mitoses: 1)",
    "Uterine cervix, biopsy; High-grade squamous intraepithelial lesion (HSIL; CIN 3)",
    "Colon, biopsy; Tubular adenoma with low grade dysplasia",
]
A4_PX = 703


def board_of(folder, references, by_team):
    lines = ['metric = "clinical"', 'phases."Phase 1" = { weight = 1, reference = "true.json" }']
    for number, (team, reports) in enumerate({"": references, **by_team}.items()):
        name = f"{number}.json" if team else "true.json"
        (folder / name).write_text(
            json.dumps([{"id": f"TCGA-{n:02}-0001", "report": r} for n, r in enumerate(reports)])
        )
        lines += [f'teams."{team}"."Phase 1" = "{name}"'] * bool(team)
    (folder / "challenge.toml").write_text("\n".join(lines))
    return slidescribe.leaderboard(folder / "challenge.toml", folder / "board")


@pytest.fixture(scope="module")
def page(browser):
    return browser.new_page()


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    """All miss the same six cancers. North and South miss two more, and East overcalls a polyp."""
    folder, missed = tmp_path_factory.mktemp("mistakes"), [f"{text.split(';')[0]}; No tumor present" for text in SHARED]
    own = {"North": [POLYP, POLYP, POLYP], "South": [CANCER, POLYP, POLYP], "East": [CANCER, CANCER, CANCER]}
    board = board_of(folder, [*SHARED, CANCER, CANCER, POLYP], {team: missed + own[team] for team in own})
    return folder / "board" / "leaderboard.html", board.analyses["Phase 1"]


def test_a_confusion_names_its_teams_and_counts_each_case_once(mistakes, page):
    page.goto(mistakes[0].as_uri())
    teams = page.locator(".confusions .name").all_inner_texts()
    cases, *by_team = (
        page.locator(".confusions tr", has_text="adenocarcinoma → hyperplastic").locator("td").all_inner_texts()
    )
    assert (cases, dict(zip(teams, by_team, strict=True))) == ("2", {"North": "2", "South": "1", "East": ""})


def test_the_right_term_in_another_organ_is_a_confusion_and_equal_teams_share_their_place(page, tmp_path):
    lung = ["Lung, biopsy; Adenocarcinoma"]
    board_of(tmp_path, [CANCER], {"North": lung, "South": lung, "East": [CANCER.replace("Colon", "Rectum")]})
    page.goto((tmp_path / "board" / "leaderboard.html").as_uri())
    assert page.locator(".confusions tbody th").all_inner_texts() == [
        "Colorectum: adenocarcinoma → Lung: adenocarcinoma"
    ]
    assert page.locator(".phase td.rank").all_inner_texts() == ["1", "2", "2"]


def test_each_teams_worst_cases_begin_with_its_own_and_the_shared_ones_are_listed_once(mistakes):
    first = {team: cases[0].case.pair.id for team, cases in mistakes[1].worst_cases.items()}
    assert first == {"North": "TCGA-06-0001", "South": "TCGA-07-0001", "East": "TCGA-08-0001"}
    assert [len(hard.wrong) for hard in mistakes[1].hardest_cases] == [3] * len(SHARED) + [2]


@pytest.mark.parametrize("teams", [5, 16, 33])
def test_no_table_is_cut_off_on_a_tablet_or_on_a4(teams, page, tmp_path):
    references = [*SHARED, *GRADED, CANCER, POLYP]
    names = [f"Clinical_Omics_Institute_of_the_North_{n}" for n in range(teams)]
    board_of(tmp_path, references, {name: [*references[:n], *[POLYP] * 12][:12] for n, name in enumerate(names)})
    slidescribe.score(tmp_path / "true.json", [tmp_path / "1.json", tmp_path / "5.json"], tmp_path / "board")
    for name in ("leaderboard.html", "public/leaderboard.html", "results.html"):
        page.goto((tmp_path / "board" / name).as_uri())
        for media, width in (("screen", 768), ("print", A4_PX)):
            page.emulate_media(media=media)
            page.set_viewport_size({"width": width, "height": 1000})
            too_wide = (
                "all => all.filter(t => t.offsetWidth > t.parentNode.clientWidth).map(t => t.innerText.slice(0, 60))"
            )
            assert page.eval_on_selector_all("table", too_wide) == []
            assert page.evaluate("document.documentElement.scrollWidth") == width
