"""Other tools' files, laid out as their writers do, and what is wrong with a file said by its name."""

import json
import random
import sys

import h5py
import numpy as np
import psutil
import pytest
import torch

from slidescribe.cases.case import Case
from slidescribe.errors import CaseError, SlidescribeError
from slidescribe.features.bag import Provenance
from slidescribe.features.case_bags import MAIN, CaseBags
from slidescribe.features.compatibility import require_compatible
from slidescribe.features.discovery import find_feature_files, find_inputs, open_features

FEATURES = np.arange(40, dtype="f4").reshape(5, 8)
COORDS = np.array([[0, 0], [512, 0], [1024, 0], [0, 512], [512, 512]])
GRID = {"patch_size": 256, "patch_size_level0": 512, "level0_magnification": 40, "target_magnification": 20}


def hdf5(path, on_file=(), on=(), **datasets):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.update(datasets)
        file.attrs.update(on_file)
        for name, attributes in dict(on).items():
            file[name].attrs.update(attributes)
    return path


def pickled(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    torch.save(value, path)
    return path


def only_file(path):
    (source,) = find_feature_files(path)
    return open_features(source)


def trident(job):
    grid = job / "20x_256px_0px_overlap"
    hdf5(grid / "patches/a.1_patches.h5", on={"coords": GRID}, coords=COORDS)
    for folder, encoder, features in (("features", "uni_v2", FEATURES), ("slide_features", "titan", FEATURES[0])):
        on = {"coords": GRID, "features": {"encoder": encoder}}
        hdf5(grid / f"{folder}_{encoder}/a.1.h5", on=on, features=features, coords=COORDS)


def clam(job):
    hdf5(job / "patches/a.1.h5", on={"coords": {"patch_size": 128, "downsample": (4.0, 4.0)}}, coords=COORDS)
    hdf5(job / "h5_files/a.1.h5", features=FEATURES, coords=COORDS.astype("i4"))
    pickled(job / "pt_files/a.1.pt", torch.tensor(FEATURES))


def stamp(job):
    on_file = {"extractor": "virchow2", "unit": "um", "tile_size_um": 512.0, "tile_size_px": 256, "feat_type": "tile"}
    hdf5(job / "virchow2-0a1b2c3d/site/a.1.h5", on_file, feats=FEATURES.astype("f2"), coords=COORDS.astype("f4"))


def slide2vec(job, suffix=".pt"):
    for kind, features in (("tile_embeddings", FEATURES), ("slide_embeddings", FEATURES[0]), ("slide_latents", COORDS)):
        path = pickled(job / kind / f"a.1{suffix}", torch.tensor(features).half())
        if suffix == ".npz":
            np.savez_compressed(path, features=features, tile_index=np.arange(5))
    meta = {"encoder_name": "uni2", "requested_spacing_um": 0.5, "requested_tile_size_px": 256, "tile_size_lv0": 512}
    (job / "tile_embeddings/a.1.meta.json").write_text(json.dumps(meta))
    (job / "tiles").mkdir()
    np.savez(job / "tiles/a.1.coordinates.npz", x=COORDS[:, 0], y=COORDS[:, 1], tissue_fractions=np.ones(5))


def atlas_patch(job, **more):
    coords = np.column_stack([COORDS, np.tile([256, 256, 1], (5, 1))]).astype("i4")
    held = {"features/uni_v2": FEATURES, "features/__tmp_conch": FEATURES[:2], "slide_features/titan": FEATURES[0]}
    hdf5(job / "patches/a.1.h5", GRID, coords=coords, **held, **more)


@pytest.mark.parametrize(
    ("write", "encoder", "mpp", "tile_px"),
    [
        (trident, "uni_v2", 0.5, 256),
        (clam, None, None, 128),
        (stamp, "virchow2", 2, 256),
        (slide2vec, "uni2", 0.5, 256),
        (lambda job: slide2vec(job, ".npz"), "uni2", 0.5, 256),
        (atlas_patch, "uni_v2", 0.5, 256),
    ],
)
def test_a_job_folder_is_read_as_it_is(write, encoder, mpp, tile_px, tmp_path):
    write(tmp_path)
    file = only_file(tmp_path)
    bag = file.read()
    assert find_inputs(tmp_path).feature_files
    assert (file.id, bag.provenance) == ("a.1", Provenance(encoder, mpp=mpp, tile_px=tile_px))
    assert (bag.features.dtype, bag.features.tolist()) == ("f4", FEATURES.tolist())
    assert (bag.coords.tolist(), bag.tile_side.tolist()) == (COORDS.tolist(), [512] * 5)
    assert bag.in_level0_px == (write is not stamp)
    assert np.array_equal(file.read_rows(np.array([4, 0, 1, 4])), FEATURES[[4, 0, 1, 4]])


@pytest.mark.parametrize(
    ("write", "part"),
    [
        (trident, "20x_256px_0px_overlap/slide_features_titan"),
        (slide2vec, "slide_embeddings"),
        (atlas_patch, "patches::titan"),
        (lambda job: hdf5(job / "titan-slide/a.h5", {"encoder": "titan"}, feats=FEATURES[0]), "titan-slide"),
    ],
)
def test_a_slide_level_embedding_is_one_row_with_no_place(write, part, tmp_path):
    write(tmp_path)
    bag = only_file(tmp_path / part).read()
    assert (bag.features.tolist(), bag.coords, bag.in_level0_px) == (FEATURES[:1].tolist(), None, False)


def test_clams_own_files(shared_data):
    job = shared_data / "reg" / "clam"
    file, tensor = only_file(job), only_file(job / "pt_files")
    assert (file.id, file.tiles, file.width, file.read().in_level0_px) == ("PIT_06_00633_01.tiff", 26, 1536, True)
    assert np.array_equal(file.read().features, tensor.read().features)


def test_bare_arrays(tmp_path):
    pickled(tmp_path / "numpy.pt", FEATURES)
    pickled(tmp_path / "batch.pt", {"features": torch.tensor(FEATURES)[None].bfloat16()})
    np.save(tmp_path / "plain.npy", FEATURES.astype(">f8"))
    (tmp_path / "._plain.npy").write_bytes(b"what macOS leaves")
    read = {source.id: open_features(source).read().features.tolist() for source in find_feature_files(tmp_path)}
    assert read == dict.fromkeys(["numpy", "batch", "plain"], FEATURES.tolist())


@pytest.mark.parametrize("axes", [np.s_[None], np.s_[None, None], np.s_[:, None]])
@pytest.mark.parametrize("columns", [2, 4])
def test_axes_of_one_and_sizes_after_the_coordinates_change_nothing(axes, columns, tmp_path):
    arrays = {"features": FEATURES[axes], "coords": np.pad(COORDS, ((0, 0), (0, 2)), constant_values=512)[:, :columns]}
    arrays["coords"] = arrays["coords"][axes]
    hdf5(tmp_path / "a.h5", **arrays)
    np.savez(tmp_path / "b.npz", **arrays)
    pickled(tmp_path / "c.pt", {name: torch.tensor(array) for name, array in arrays.items()})
    for name in ("a.h5", "b.npz", "c.pt"):
        bag = (file := only_file(tmp_path / name)).read()
        assert (bag.features.tolist(), bag.coords.tolist()) == (FEATURES.tolist(), COORDS.tolist())
        assert bag.tile_side.tolist() == [512] * 5
        assert np.array_equal(file.read_rows(np.array([4, 0, 1])), FEATURES[[4, 0, 1]])


@pytest.mark.parametrize(("save", "suffix"), [(np.savez, "npz"), (np.save, "npy")])
def test_slideflows_index_files_are_no_cases(save, suffix, tmp_path):
    pickled(tmp_path / "a.pt", torch.tensor(FEATURES))
    save(tmp_path / f"a.index.{suffix}", COORDS)
    for given in (tmp_path, list(tmp_path.iterdir())):
        assert [(source.id, open_features(source).tiles) for source in find_inputs(given).sources] == [("a", 5)]


@pytest.mark.parametrize(("part", "saves_tiles"), [("", True), ("", False), ("slide_embeddings", True)])
def test_a_slide2vec_slide_without_tiles_is_inadequate(part, saves_tiles, tmp_path):
    slide2vec(tmp_path)
    if not saves_tiles:
        for file in (tmp_path / "tile_embeddings").iterdir():
            file.unlink()
    (tmp_path / "tile_embeddings/b.2.meta.json").write_text('{"num_tiles": 0, "feature_dim": null}')
    (tmp_path / "tiles/b.2.coordinates.meta.json").write_text('{"tiling": {"n_tiles": 0}}')
    (tmp_path / "notes.meta.json").write_text("another tool's")
    found = {source.id: open_features(source).status for source in find_inputs(tmp_path / part).sources}
    assert found == {"a.1": "ok", "b.2": "inadequate"}


def test_a_slide2vec_slide_whose_features_are_missing_fails(tmp_path):
    (tmp_path / "a.meta.json").write_text('{"num_tiles": 5}')
    with pytest.raises(CaseError, match="5 tiles, but their features are missing"):
        open_features(*find_inputs(tmp_path).sources)


def test_several_encoders_need_a_choice(tmp_path):
    atlas_patch(tmp_path / "atlas", **{"features/virchow": FEATURES + 1})
    with pytest.raises(CaseError, match=r"titan, uni_v2, virchow\. Choose"):
        only_file(tmp_path / "atlas")
    assert only_file(tmp_path / "atlas::virchow").read().features[0, 0] == 1
    trident(tmp_path / "trident")
    with pytest.raises(SlidescribeError, match=r"Two feature files stand for a\.1"):
        find_feature_files(tmp_path)


class Touches:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_no_pickle_is_run(tmp_path):
    objects = np.array([Touches(tmp_path / "touched")])
    pickled(tmp_path / "a.pt", objects[0])
    pickled(tmp_path / "b.pt", objects)
    np.save(tmp_path / "c.npy", objects)
    np.savez(tmp_path / "d.npz", features=objects)
    for name in ("a.pt", "b.pt", "c.npy", "d.npz"):
        with pytest.raises(CaseError, match=name):
            only_file(tmp_path / name).read()
    assert not (tmp_path / "touched").exists()


def enormous(path):
    with h5py.File(path, "w") as file:
        file.create_dataset("features", (10**9, 1536), "f4", chunks=(1, 1536))


FAULTS = {
    "non-finite": lambda path: hdf5(path, features=np.where(FEATURES == 9, np.inf, FEATURES)),
    "coordinates of shape": lambda path: hdf5(path, features=FEATURES, coords=COORDS[:3]),
    "no features": lambda path: hdf5(path, coords=COORDS),
    "not numbers": lambda path: hdf5(path, features=np.array([b"text"])),
    "have shape": lambda path: hdf5(path, features=np.ones((2, 3, 4))),
    "did not finish": lambda path: hdf5(path, **{"features/__tmp_uni": FEATURES}),
    "Upgrade": lambda path: hdf5(path, {"slidescribe": '{"version": 2}'}, features=FEATURES),
    "damaged": lambda path: path.write_bytes(hdf5(path, features=FEATURES).read_bytes()[:-50]),
    "the limit is": enormous,
    "does not exist": lambda path: None,
}


@pytest.mark.parametrize("cause", FAULTS)
def test_a_faulty_file_is_named(cause, tmp_path):
    FAULTS[cause](tmp_path / "odd.h5")
    with pytest.raises(CaseError, match=cause) as caught:
        only_file(tmp_path / "odd.h5").read()
    assert "odd.h5" in str(caught.value)


def test_a_file_that_clam_did_not_finish_is_named(tmp_path):
    clam(tmp_path)
    hdf5(tmp_path / "h5_files/a.1.h5", features=FEATURES[:3], coords=COORDS[:3])
    with pytest.raises(CaseError, match=r"CLAM did not finish a\.1\.h5"):
        only_file(tmp_path)


@pytest.mark.parametrize("name", ["a.h5", "a.pt", "a.npz", "a.npy"])
def test_a_file_cut_anywhere_is_named(name, tmp_path):
    hdf5(tmp_path / "a.h5", features=FEATURES, coords=COORDS)
    pickled(tmp_path / "a.pt", torch.tensor(FEATURES))
    np.savez(tmp_path / "a.npz", features=FEATURES)
    np.save(tmp_path / "a.npy", FEATURES)
    whole = (tmp_path / name).read_bytes()
    for length in [0, *random.Random(0).sample(range(len(whole)), 10)]:
        (cut := tmp_path / f"{length}{name}").write_bytes(whole[:length])
        with pytest.raises(CaseError, match=cut.name):
            only_file(cut).read()


@pytest.mark.parametrize("shape", [(0,), (0, 8)])
def test_an_empty_file_is_inadequate(shape, tmp_path):
    file = only_file(hdf5(tmp_path / "a.h5", features=np.empty(shape)))
    assert (file.status, "no tissue" in file.reason) == ("inadequate", True)


@pytest.mark.parametrize(
    ("expected", "width", "cause"),
    [
        (Provenance("virchow2"), 8, "encoder uni_v2, not virchow2"),
        (Provenance("uni2-h", mpp=1.0), 8, "scale of 0.5"),
        (Provenance("UNI2-h", tile_px=224), 8, "tiles of 256 px"),
        (Provenance(), 16, "width 8, not 16"),
    ],
)
def test_features_of_another_kind_are_named(expected, width, cause, tmp_path):
    trident(tmp_path)
    require_compatible(Provenance("uni2-h", mpp=0.51), 8, only_file(tmp_path))
    with pytest.raises(CaseError, match=rf"a\.1\.h5 .*{cause}"):
        require_compatible(expected, width, only_file(tmp_path))


def test_a_case_joins_its_adequate_slides(tmp_path):
    for name, features in (("a", FEATURES), ("b", FEATURES[:0]), ("c", FEATURES + 100)):
        hdf5(tmp_path / f"{name}.h5", features=features, coords=COORDS[: len(features)])
    sources = find_feature_files(tmp_path)
    bags = CaseBags(Case("case", tuple(sources), "patient"), {MAIN: tuple(map(open_features, sources))})
    bag = bags.bag()
    assert (bag.slide_index.tolist(), bag.tile_side.tolist()) == ([0] * 5 + [2] * 5, [512] * 10)
    assert np.array_equal(bags.read_rows(np.array([1, 5, 9])), bag.features[[1, 5, 9]])


def test_links_that_lead_back_end_the_search_for_features(tmp_path):
    for name in ("a", "b", "c"):
        (tmp_path / name).symlink_to(tmp_path)
    hdf5(tmp_path / "d.h5", features=FEATURES)
    assert [source.path for source in find_inputs(tmp_path).feature_files] == [tmp_path / "d.h5"]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the limit")
def test_running_out_of_memory_is_not_damage(tmp_path):
    import resource

    with h5py.File(tmp_path / "a.h5", "w") as file:
        file.create_dataset("features", (1_000_000, 4096), "f4")
    file, limits = only_file(tmp_path), resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + 2**30, limits[1]))
    try:
        with pytest.raises(CaseError, match="ran out of memory"):
            file.read()
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
