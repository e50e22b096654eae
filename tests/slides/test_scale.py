from pathlib import Path

import pytest

from slidescribe.cases.case import Source
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.slides.scale import StatedScale, resolve_scale


def resolve(id="a.svs", table=None, tag=None, power=None, option=None):
    return resolve_scale(StatedScale(tag, tag, power), Source(id, Path(id), table), option)


def test_the_order_of_sources():
    offers = {"table": 0.1, "tag": 0.2, "power": 25, "option": 0.8}
    used = [resolve("PIT_01_1_01.tiff", **dict(list(offers.items())[first:])) for first in range(5)]
    assert [(scale.source, scale.mpp) for scale in used] == [
        ("table", 0.1), ("tag", 0.2), ("objective", 0.4), ("option", 0.8), ("reg", 0.5),
    ]  # fmt: skip


@pytest.mark.parametrize("tag", [None, 25_400 / 72, 25_400 / 96, 25_400 / 300, 1000, 1e-6])
def test_placeholders_are_not_scales(tag):
    with pytest.raises(CaseError, match="--mpp"):
        resolve(tag=tag)
    assert resolve(tag=tag, option=0.5).source == "option"


def test_disagreements_are_said():
    assert not resolve(tag=0.46, power=20, option=0.5).warnings
    assert "--mpp gives 0.5" in resolve(tag=0.25, option=0.5).warnings[0]
    assert "objective power gives 0.5" in resolve(tag=0.25, power=20).warnings[0]
    assert "tag gives 0.5" in resolve(table=0.25, tag=0.5).warnings[0]
    assert "not square" in resolve_scale(StatedScale(0.25, 0.5), Source("a", Path("a")), None).warnings[0]


@pytest.mark.parametrize("mpp", [0, -1, 500, float("nan")])
def test_impossible_scales_are_refused(mpp):
    with pytest.raises(SlidescribeError, match="--mpp"):
        resolve(tag=0.5, option=mpp)
    with pytest.raises(CaseError, match="table"):
        resolve(tag=0.5, table=mpp)


@pytest.mark.parametrize(
    "stated", [StatedScale(0.05), StatedScale(25_400 / 600), StatedScale(5, longest_side_px=90_000)]
)
def test_a_tag_that_cannot_be_true_gives_way_to_the_option(stated):
    with pytest.raises(CaseError, match=r"scale tag .*--mpp"):
        resolve_scale(stated, Source("a", Path("a")), None)
    assert resolve_scale(stated, Source("a", Path("a")), 0.5).mpp == 0.5


def test_the_true_scale_of_an_overview_stands():
    assert resolve_scale(StatedScale(29, longest_side_px=1700), Source("a", Path("a")), 0.5).mpp == 29
