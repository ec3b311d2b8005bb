import io
import tracemalloc
import zipfile

import cv2
import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from challenge.data.bicubic import enlarge, shrink_colour
from challenge.data.colour import to_bytes
from submission import check_zip, write_zip
from tests.scenes import rendered

TRUTH = {name: rendered(seed) for seed, name in enumerate(["Real/a & b.1", "Real/02", "Synth/01"])}
INPUTS = {name: shrink_colour(lf).numpy() for name, lf in TRUTH.items()}
PERFECT = {name: to_bytes(lf).numpy() for name, lf in TRUTH.items()}
VIEW = "Real/02/View_1_3.bmp"


def bicubic(low):
    return to_bytes(enlarge(torch.from_numpy(low).movedim(-1, 2)).movedim(2, -1)).numpy()


BLURRY = {name: bicubic(low) for name, low in INPUTS.items()}


@pytest.fixture
def path(tmp_path):
    return tmp_path / "entry.zip"


def faults(path, inputs=INPUTS):
    return check_zip(path, inputs, lambda images: shrink_colour(torch.from_numpy(images)).numpy())


def rewrite(path, change):
    write_zip(path, PERFECT.items())
    with zipfile.ZipFile(path) as archive:
        files = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in change(files).items():
            archive.writestr(name, data)


def test_another_reader_finds_each_view_under_its_official_name(path):
    write_zip(path, PERFECT.items())
    with zipfile.ZipFile(path) as archive:
        assert len(archive.namelist()) == 75
        image = Image.open(io.BytesIO(archive.read(VIEW)))
    assert (image.format, image.mode) == ("BMP", "RGB")
    np.testing.assert_array_equal(image, PERFECT["Real/02"][1, 3])


@pytest.mark.parametrize("noise", [0, 30])
@pytest.mark.parametrize("outputs", [PERFECT, BLURRY])
def test_good_and_poor_outputs_pass(outputs, noise, path):
    random = np.random.default_rng(0)
    noisy = {name: (lf + random.normal(noise, noise, (*lf.shape[:4], 1))).clip(0, 255) for name, lf in outputs.items()}
    write_zip(path, ((name, lf.astype(np.uint8)) for name, lf in noisy.items()))
    assert faults(path) == []


def test_scenes_where_a_swap_would_not_show_pass(path):
    still = np.broadcast_to(INPUTS["Real/02"][2, 2, :, :, :1], INPUTS["Real/02"].shape).copy()
    inputs = {"Real/grey and still": still, "Real/its twin": still, "Synth/flat": np.full_like(still, 0.3)}
    write_zip(path, ((name, bicubic(low)) for name, low in inputs.items()))
    assert faults(path, inputs) == []


def with_views(lf, targets, sources):
    changed = lf.reshape(25, *lf.shape[2:]).copy()
    changed[targets] = changed[sources]
    return changed.reshape(lf.shape)


@pytest.mark.parametrize("outputs", [PERFECT, BLURRY])
@pytest.mark.parametrize(
    ("mix_up", "message"),
    [
        (lambda lf: PERFECT["Synth/01"], "input of Synth/01"),
        (lambda lf: lf[..., ::-1], "order BGR"),
        (lambda lf: lf.swapaxes(0, 1), "out of place"),
        (lambda lf: lf[::-1], "out of place"),
        (lambda lf: with_views(lf, [0, 4], [4, 0]), "View_0_0 fits the input of View_0_4"),
        (lambda lf: with_views(lf, slice(None), 12), "fits the input of View_2_2"),
        (lambda lf: lf[:, :, ::-1], "resemble"),
        (np.zeros_like, "resemble"),
    ],
)
def test_a_mix_up_is_named(outputs, mix_up, message, path):
    write_zip(path, (outputs | {"Real/02": np.ascontiguousarray(mix_up(outputs["Real/02"]))}).items())
    (fault,) = faults(path)
    assert fault.startswith("Real/02: ")
    assert message in fault


def encoded(suffix, *shape):
    return cv2.imencode(suffix, np.zeros(shape, np.uint8))[1].tobytes()


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda files: {name: files[name] for name in files if name != VIEW}, f"{VIEW}: missing"),
        (lambda files: {name: files[name] for name in files if "Synth" not in name}, "Synth/01: the whole scene"),
        (lambda files: files | {"Real/.DS_Store": b""}, "Real/.DS_Store: not a file"),
        (lambda files: {f"results/{name}": data for name, data in files.items()}, "must be at the zip's root"),
        (lambda files: files | {VIEW: encoded(".bmp", 80, 64, 3)}, "is 64x80 pixels, not 80x64"),
        (lambda files: files | {VIEW: encoded(".bmp", 64, 80)}, "has 8 bits"),
        (lambda files: files | {VIEW: encoded(".bmp", 64, 80, 4)}, "has 32 bits"),
        (lambda files: files | {VIEW: encoded(".png", 64, 80, 3)}, "not a BMP"),
        (lambda files: files | {VIEW: b""}, "not a BMP"),
        (lambda files: files | {VIEW: files[VIEW][:999]}, "damaged"),
    ],
)
def test_a_fault_of_form_is_named(change, message, path):
    rewrite(path, change)
    assert message in faults(path)[0]


def test_every_fault_is_listed_and_folder_entries_are_none(path):
    rewrite(path, lambda files: files | {"Real/": b"", "notes.txt": b"", VIEW: b"", "Synth/01/View_0_0.bmp": b""})
    assert len(faults(path)) == 3


def test_a_damaged_archive_is_a_fault(path):
    write_zip(path, PERFECT.items())
    data = path.read_bytes()
    path.write_bytes(data[:500] + bytes(50) + data[550:])
    assert "cannot be unpacked" in faults(path)[0]
    path.write_bytes(data[:-500])
    assert "not a readable zip" in faults(path)[0]


@pytest.mark.parametrize(
    ("method", "message"), [(zipfile.ZIP_DEFLATED, "past the limit"), (zipfile.ZIP_BZIP2, "unusual method")]
)
def test_an_entry_that_expands_enormously_is_refused_unexpanded(method, message, path):
    with zipfile.ZipFile(path, "w", method) as archive:
        archive.writestr(VIEW, encoded(".bmp", 64, 80, 3) + bytes(30_000_000))
    tracemalloc.start()
    try:
        assert message in faults(path)[-1]
        assert tracemalloc.get_traced_memory()[1] < 3_000_000
    finally:
        tracemalloc.stop()


def test_too_many_entries_are_one_fault(path, monkeypatch):
    monkeypatch.setattr("submission.archive._MOST_ENTRIES", 74)
    write_zip(path, PERFECT.items())
    assert faults(path) == ["it has 75 entries, past the limit of 74"]


TINY = {"Real/01": INPUTS["Real/02"][:, :, :2, :2].copy()}
EDITS = st.lists(st.tuples(st.floats(0, 1, exclude_max=True), st.integers(0, 255)), min_size=1, max_size=6)


def edited(data, edits):
    data = bytearray(data)
    for place, value in edits:
        data[int(place * len(data))] = value
    return bytes(data)


def files_in(path):
    with zipfile.ZipFile(path) as archive:
        return {entry.filename: archive.read(entry) for entry in archive.infolist()}


@settings(max_examples=300)
@given(EDITS)
def test_a_zip_with_random_damage_has_faults_or_still_holds_its_images(tmp_path_factory, edits):
    path = tmp_path_factory.getbasetemp() / "fuzzed.zip"
    write_zip(path, [("Real/01", bicubic(TINY["Real/01"]))])
    sound = files_in(path)
    path.write_bytes(edited(path.read_bytes(), edits))
    assert faults(path, TINY) or files_in(path) == sound


@settings(max_examples=300)
@given(EDITS)
def test_a_view_with_a_random_header_is_named_or_opens_in_another_reader(tmp_path_factory, edits):
    path, name, view = tmp_path_factory.getbasetemp() / "fuzzed.zip", "Real/01/View_0_0.bmp", encoded(".bmp", 8, 8, 3)
    view = edited(view[:54], edits) + view[54:]
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr(name, view)
    if not faults(path, TINY)[-1].startswith(name):
        assert np.asarray(Image.open(io.BytesIO(view))).shape == (8, 8, 3)
