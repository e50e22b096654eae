"""Drawn features: each phrase of a report is a direction, added to the tiles that show it."""

import json
import zlib
from itertools import count

import h5py
import numpy as np
import pytest
from safetensors.torch import load_file

from slidescribe.cases.case import Case, Source
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.formats.hdf5 import open_hdf5
from slidescribe.models.registry import TrainSettings
from slidescribe.models.training import train_model
from slidescribe.reports.vocabulary import load_vocabulary

WIDTH, TILES, STRENGTH = 48, 20, 7
GLEASON = "Acinar adenocarcinoma, Gleason's score 6 (3+3), grade group 1"
LUNG, BREAST, PROSTATE = "Lung, biopsy", "Breast, core-needle biopsy", "Prostate, biopsy"
REPORTS = [
    (LUNG, "Small cell carcinoma"),
    (LUNG, "No tumor present"),
    (BREAST, "Fibroadenoma"),
    (BREAST, "Fibroadenoma", "Microcalcification"),
    (BREAST, "Intraductal papilloma"),
    (BREAST, "Sclerosing adenosis", "Microcalcification"),
    (BREAST, "Sclerosing adenosis"),
    (PROSTATE, "No tumor present"),
    (PROSTATE, GLEASON),
    (PROSTATE, GLEASON),
]


def direction(phrase):
    vector = np.random.default_rng(zlib.crc32(phrase.encode())).normal(size=WIDTH)
    return STRENGTH * vector / np.linalg.norm(vector)


class Laboratory:
    gleason = GLEASON

    def __init__(self, folder, first_number):
        self.folder, self._numbers = folder, count(first_number)

    def case(self, header, *findings, tumor_tiles=8, site=None, remark="", name="case", strength=1.0, **given):
        """The first finding is in the first `tumor_tiles` tiles, and a second in the last four."""
        number = next(self._numbers)
        tiles = np.random.default_rng(number).normal(size=(TILES, WIDTH)) + direction(header)
        for finding, rows in zip(findings, (slice(tumor_tiles), slice(-4, None)), strict=False):
            tiles[rows] += strength * direction(finding) * (finding != "No tumor present")
        if site:
            tiles += 0.2 * direction(site)
        lines = [f"{f}, tumor volume: {100 * tumor_tiles // TILES}%" if f == GLEASON else f for f in findings]
        lines = [f"{n}. {line}" for n, line in enumerate(lines, 1)] if len(lines) > 1 else lines
        text = "\n  ".join([f"{header};", *lines]) + remark
        return self.stored(tiles, f"{name}-{number:04}", report=text, site=site, **given)

    def stored(self, tiles, id, patient=None, **fields):
        path = self.folder / f"{id}.h5"
        with h5py.File(path, "w") as file:
            file["features"] = np.asarray(tiles, "f4")
        case = Case(id, (Source(id, path),), patient or id, **fields)
        return CaseBags(case, {MAIN: (open_hdf5(path, id, None),)})

    def cohort(self, cases, sites=0, **options):
        return [
            self.case(
                *REPORTS[n % len(REPORTS)],
                tumor_tiles=4 + 2 * (n // len(REPORTS) % 7),
                site=f"St Quennell {n // len(REPORTS) % sites}" if sites else None,
                **options,
            )
            for n in range(cases)
        ]


@pytest.fixture(scope="session")
def new_lab(tmp_path_factory):
    return lambda first_number=0: Laboratory(tmp_path_factory.mktemp("drawn"), first_number)


@pytest.fixture
def lab(new_lab):
    """A test's cases are new to the trained model, and the same whichever tests ran before."""
    return new_lab(first_number=1000)


@pytest.fixture(scope="session")
def trained(new_lab):
    """On five hospitals, with a rare diagnosis, a contradictory report, and names in file names and in a report."""
    lab = new_lab()
    odd = [
        lab.case(LUNG, "Carcinoid tumor"),
        lab.case(LUNG, "Small cell carcinoma", remark="\nSigned by Dr Zwicknagl, record 8675309"),
        lab.case(PROSTATE, "Acinar adenocarcinoma, Gleason's score 6 (3+3), grade group 4", name="contradictory"),
    ]
    return train_model([*lab.cohort(200, sites=5, name="Featherstonhaugh"), *odd], load_vocabulary(), TrainSettings())


@pytest.fixture(scope="session")
def per_case_tensors():
    """Finds a model's tensors that have a row for each training case, of the model or of a member."""

    def find(folder):
        members = (json.loads(path.read_bytes()) for path in folder.glob("member-*/shape.json"))
        sizes = {json.loads((folder / "facts.json").read_bytes())["card"]["cases"]}
        sizes |= {sum(entry["cases"] for entry in member["entries"]) for member in members if "entries" in member}
        tensors = (pair for path in folder.rglob("*.safetensors") for pair in load_file(path).items())
        return [name for name, t in tensors if t.shape[:1] and t.shape[0] in sizes and not t.is_floating_point()]

    return find
