import numpy as np
import pytest
import simplejpeg
import tifffile

from slidescribe.slides.phantoms import write_slide

TILE = {"downsample": 1, "column": 2, "row": 1}


def tissue(client, id):
    return client.get("/api/tissue", params={"id": id}).json()


def test_the_worklist_puts_cancer_and_doubt_first_and_hides_no_case(client):
    rows = client.get("/api/worklist").json()["cases"]
    assert [(row["priority"], row["headline"]) for row in rows] == [
        ("Possible cancer", "Favor acinar adenocarcinoma"),
        ("Cancer", "Adenocarcinoma"),
        ("Uncertain", "Favor tubular adenoma"),
        ("No draft", "Cut."),
        ("No draft", "Unlike the training cases."),
        ("Routine", "Tubular adenoma"),
    ]


def test_a_withheld_best_guess_never_reaches_the_page(client):
    for path in ("/api/case", "/api/tissue", "/print"):
        assert "carcinoma" not in client.get(path, params={"id": "odd"}).text.lower()


def test_evidence_names_the_best_tiles_and_the_counted_ones(client):
    support, counted = tissue(client, "core.tiff")["layers"]
    assert (support["percents"], support["best"]) == ([0, 20, 100, 50], [2, 3, 1])
    assert (counted["best"], counted["tally"]) == ([2, 3], "Tiles: 2 of 4")
    second = tissue(client, "pair")["slides"][1]
    assert (second["id"], second["first_tile"], second["boxes"]) == ("b.tiff", 2, [512, 256, 256, 768, 256, 256])


def test_tiles_and_thumbnails_show_the_place_asked_for(client):
    tile = client.get("/api/tile", params={"slide": "core.tiff", **TILE})
    thumbnail = client.get("/api/thumbnail", params={"slide": "core.tiff", "left": 512, "top": 256, "side": 256})
    for picture in (tile, thumbnail):
        assert simplejpeg.decode_jpeg(picture.content).mean(axis=(0, 1)) == pytest.approx([60, 20, 120], abs=3)


@pytest.mark.parametrize("wrong", [{"column": 4}, {"row": -1}, {"downsample": 0}, {"downsample": 2**80}])
def test_a_tile_outside_the_slide_is_not_found(client, wrong):
    assert client.get("/api/tile", params={"slide": "core.tiff", **TILE, **wrong}).status_code == 404


def test_only_the_runs_own_slides_are_served(write_drafts, serve, connect, slide_folder):
    client = connect(serve(write_drafts(slides=False), slides=slide_folder))
    names = ["core.tiff", "stranger.tiff", str(slide_folder / "core.tiff")]
    assert [client.get("/api/tile", params={"slide": name, **TILE}).status_code for name in names] == [200, 400, 400]


def test_a_slide_that_cannot_be_shown_says_why(write_drafts, serve, connect, tmp_path):
    client = connect(serve(write_drafts()))
    assert "cut short" in tissue(client, "cut.tiff")["slides"][0]["error"]
    assert "--slides" in tissue(client, "odd")["slides"][0]["error"]

    write_slide(tmp_path / "others" / "core.tiff", np.zeros((256, 256, 3), np.uint8))
    (namesake,) = tissue(connect(serve(write_drafts(), slides=tmp_path / "others")), "core.tiff")["slides"]
    assert (namesake["picture"], "smaller" in namesake["error"]) == (None, True)


def test_the_scale_is_the_drafts_and_is_never_guessed(write_drafts, client):
    def scales():
        return [tissue(client, id)["slides"][0]["picture"]["mpp"] for id in ("core.tiff", "unscaled.tiff")]

    assert scales() == [2.0, None]
    write_drafts(fallback_mpp=0.25)
    assert scales() == [2.0, 0.25]


def test_a_failed_slide_that_crashes_its_reader_does_not_take_the_server_with_it(run, serve, connect, tmp_path):
    # OpenSlide 4.0 crashes on a Leica file that names no objective.
    description = """<scn xmlns="http://www.leica-microsystems.com/scn/2010/10/01">
      <collection sizeX="9000" sizeY="9000"><image>
        <pixels sizeX="16" sizeY="16"><dimension sizeX="16" sizeY="16" r="0" ifd="0"/></pixels>
        <view sizeX="8000" sizeY="8000" offsetX="0" offsetY="0"/>
        <scanSettings><illuminationSettings><illuminationSource>brightfield</illuminationSource></illuminationSettings>
        </scanSettings>
      </image></collection></scn>"""
    pixels = np.zeros((16, 16, 3), np.uint8)
    tifffile.imwrite(tmp_path / "cut.scn", pixels, tile=(16, 16), description=description, metadata=None)
    (slide,) = tissue(connect(serve(run, slides=tmp_path)), "cut.tiff")["slides"]
    assert slide["picture"] or "again" in slide["error"]
