import pickle
import tracemalloc
from pathlib import Path

import cv2
import h5py
import numpy as np
import pytest
import tifffile
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image
from torch.testing import assert_close

from challenge.data import store
from challenge.data.bicubic import shrink_colour
from challenge.data.colour import to_bytes
from challenge.data.readers import field, read_input
from challenge.data.scene import Layout, Scene
from tests import forms
from tests.forms import FORMS
from tests.scenes import rendered

LEVELS = np.random.default_rng(0).integers(0, 256, (5, 5, 12, 16, 3), np.uint8)
write_views = FORMS["View_i_j"][0]


def read(path, *words):
    return read_input(Scene(path, layout=Layout.parse(words))).numpy()


def write(form, folder, lf):
    writer, words = FORMS[form]
    return writer(folder / "ünï & v1.2", lf), words.format(u=lf.shape[0], v=lf.shape[1]).split()


@pytest.mark.parametrize("form", FORMS)
@settings(max_examples=4)
@given(
    grid=st.tuples(*[st.integers(5, 10)] * 2), size=st.tuples(*[st.integers(11, 21)] * 2), piece=st.integers(1, 9999)
)
def test_every_form_reads_as_the_same_central_views(form, grid, size, piece, tmp_path_factory):
    lf = np.random.default_rng(0).integers(0, 256, (*grid, *size, 3), np.uint8)
    path, words = write(form, tmp_path_factory.mktemp("form"), lf)
    u, v = ((side - 5) // 2 for side in grid)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(field, "_PIECE_VALUES", piece)
        np.testing.assert_array_equal(read(path, *words), lf[u : u + 5, v : v + 5] / 255)


@given(axes=st.permutations("uvhwc"), matlab=st.booleans())
def test_any_axis_order_is_read_when_it_is_given(axes, matlab, tmp_path_factory):
    stem, array = tmp_path_factory.mktemp("axes") / "s", LEVELS.transpose(["uvhwc".index(axis) for axis in axes])
    path = forms.version_5(stem, array, "data") if matlab else forms.npy(stem, array)
    np.testing.assert_array_equal(read(path, "".join(axes)), LEVELS / 255)


def test_a_stack_of_views_is_read_row_by_row(tmp_path):
    stack = LEVELS.reshape(25, 12, 16, 3)
    for path in (forms.npy(tmp_path / "a", stack), forms.version_5(tmp_path / "b", stack)):
        np.testing.assert_array_equal(read(path, "nhwc"), LEVELS / 255)


def test_a_layout_for_other_files_leaves_official_ones_and_their_digests_alone(tmp_path):
    path = forms.version_5(tmp_path / "s", LEVELS)
    np.testing.assert_array_equal(read(path, "vuhwc", "mosaic"), LEVELS / 255)
    assert store.digest(Scene(path, layout=Layout(axes="vuhwc"))) == store.digest(Scene(path))
    path = forms.npy(tmp_path / "s", LEVELS)
    assert store.digest(Scene(path, layout=Layout(axes="vuhwc"))) != store.digest(Scene(path))


def test_sixteen_bits_and_grey_keep_every_level(tmp_path):
    grey = np.random.default_rng(0).integers(0, 65536, (5, 5, 12, 16), np.uint16)
    paths = [
        forms.views(lambda u, v, _: f"View_{u}_{v}.png")(tmp_path / "png", grey),
        forms.views(lambda u, v, _: f"View_{u}_{v}.tif", tifffile.imwrite)(tmp_path / "tiff", grey),
        forms.npy(tmp_path / "npy", grey),
    ]
    for path in paths:
        np.testing.assert_array_equal(read(path), np.stack([grey / 65535] * 3, axis=-1))


def test_jpeg_views_read_as_another_decoder_reads_them(tmp_path):
    folder = forms.views(lambda u, v, _: f"View_{u}_{v}.JPG")(tmp_path / "s", to_bytes(rendered(0)).numpy())
    np.testing.assert_allclose(read(folder)[1, 3] * 255, np.array(Image.open(folder / "View_1_3.JPG")), atol=3)


def test_lytros_file_name_needs_no_option(tmp_path):
    np.testing.assert_array_equal(read(forms.eslf(tmp_path / "IMG_0042_eslf", LEVELS)), LEVELS / 255)


def test_overshoot_in_floats_is_kept(tmp_path):
    assert (read(forms.version_5(tmp_path / "s", np.full((5, 5, 2, 2, 3), -0.05))) == -0.05).all()


def test_basiclfsrs_test_file_is_the_truth_to_score_and_the_input_to_upscale(tmp_path):
    ours, theirs = Scene(forms.version_5(tmp_path / "s", LEVELS)), Scene(forms.generated(tmp_path / "s", LEVELS))
    assert_close(store.validation_pair(theirs), store.validation_pair(ours), rtol=0, atol=2e-7)
    assert np.abs(store.training_luma(theirs).astype(int) - store.training_luma(ours)).max() <= 1
    assert_close(read_input(theirs), shrink_colour(torch.from_numpy(LEVELS / 255)), rtol=0, atol=1e-6)


def test_basiclfsrs_inference_file_is_never_taken_for_ground_truth(tmp_path):
    path = forms.generated(tmp_path / "s", LEVELS, for_inference=True)
    np.testing.assert_allclose(read(path), LEVELS / 255, atol=1e-6)
    with pytest.raises(ValueError, match="no ground truth"):
        store.validation_pair(Scene(path))


def without(name):
    def make(stem):
        (write_views(stem, LEVELS) / name).unlink()
        return stem

    return make


def with_view(name, image):
    def make(stem):
        forms.pillow(write_views(stem, LEVELS) / name, image)
        return stem

    return make


def holding(suffix, content):
    def make(stem):
        forms.named(stem, suffix).write_bytes(content)
        return forms.named(stem, suffix)

    return make


def huge(stem):
    with h5py.File(forms.named(stem, ".mat"), "w") as file:
        file.create_dataset("LF", (3, 10**5, 10**5, 5, 5), "f8", chunks=True)
    return forms.named(stem, ".mat")


POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"4d7a" * 16 + b"\nsize 12345\n"
CONTENTS = {"empty": b"", "web page": b"\n<!DOCTYPE html><html>" + b"<p>Quota exceeded" * 30, "Git LFS": POINTER}
BAD = [
    *((holding(suffix, CONTENTS[cause]), cause) for cause in CONTENTS for suffix in (".mat", ".npy", ".h5", ".png")),
    (without("View_4_4.BMP"), "View_4_4 is missing"),
    (without("View_0_0.BMP"), "View_0_0 is missing"),
    (with_view("View_1_3.BMP", LEVELS[0, 0, 1:]), "View_1_3.BMP.*16x11.*16x12"),
    (with_view("View_1_3.png", LEVELS[0, 0]), "the same view"),
    (lambda stem: write_views(stem, LEVELS[:3]), "3x5 views"),
    (lambda stem: forms.version_5(stem, LEVELS[:3]), "3x5 views"),
    (lambda stem: forms.version_5(stem, LEVELS, "a", b=LEVELS), "--layout variable:NAME"),
    (lambda stem: forms.version_5(stem, np.zeros((32, 32, 5, 5, 3))), "ambiguous.*--layout"),
    (lambda stem: forms.npy(stem, np.zeros((9, 9, 9, 9, 3))), "ambiguous.*--layout"),
    (lambda stem: forms.npy(stem, np.zeros((5, 5, 3, 16, 16))), "ambiguous.*--layout"),
    (lambda stem: forms.npy(stem, np.zeros((5, 16, 5, 20, 3))), "ambiguous.*--layout"),
    (lambda stem: forms.npy(stem, LEVELS * np.nan), "NaN"),
    (lambda stem: forms.npy(stem, LEVELS * 1.0), "floats up to 255"),
    (lambda stem: forms.npy(stem, LEVELS.astype(np.int32)), "int32"),
    (lambda stem: forms.npy(stem, LEVELS[0, 0]), "single image"),
    (lambda stem: forms.mosaic(stem, LEVELS), "single image.*--layout mosaic"),
    (lambda stem: forms.generated(stem, np.tile(LEVELS, (2, 2, 1, 1, 1))), "--layout mosaic"),
    (huge, "100000x100000 pixels; the limits"),
]


@pytest.mark.parametrize(("make", "cause"), BAD)
def test_what_is_no_light_field_is_named_with_the_cause(make, cause, tmp_path):
    with pytest.raises(ValueError, match=f"odd.*{cause}"):
        read(make(tmp_path / "odd"))


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def test_an_array_of_objects_never_runs_their_code(tmp_path):
    np.save(tmp_path / "a.npy", np.array([Trap(tmp_path / "ran")]), allow_pickle=True)
    (tmp_path / "b.npy").write_bytes(pickle.dumps(Trap(tmp_path / "ran")))
    for name in ("a.npy", "b.npy"):
        with pytest.raises(ValueError, match=name):
            read(tmp_path / name)
    assert not (tmp_path / "ran").exists()


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    return {form: write(form, tmp_path_factory.mktemp("whole"), LEVELS) for form in FORMS}


def read_altered(path, words, alter):
    """The views, or None after a message that names the scene. In a folder, one view is altered."""
    victim = sorted(path.glob("[ViovI]*_*[0-9]*"))[7] if path.is_dir() else path
    original = victim.read_bytes()
    victim.write_bytes(alter(original))
    try:
        return read(path, *words)
    except ValueError as error:
        message = str(error)
    finally:
        victim.write_bytes(original)
    assert str(path) in message
    return None


@settings(max_examples=120)
@example(form="TIFF with alpha", share=0.5)
@given(form=st.sampled_from(list(FORMS)), share=st.floats(0, 1))
def test_a_truncated_file_is_refused_or_has_lost_nothing(form, share, whole):
    views = read_altered(*whole[form], lambda data: data[: int(share * len(data))])
    assert views is None or form == "one of two variables" or np.array_equal(views, LEVELS / 255)


@settings(max_examples=300)
@given(form=st.sampled_from(list(FORMS)), place=st.integers(0, 300) | st.integers(0, 9999), noise=st.binary(max_size=8))
def test_a_corrupted_file_gives_sound_views_or_a_message(form, place, noise, whole):
    views = read_altered(*whole[form], lambda data: data[: place % len(data)] + noise + data[place + len(noise) :])
    assert views is None or (views.shape[:2] == (5, 5) and np.isfinite(views).all())


def test_a_large_file_is_never_in_memory_whole(tmp_path, monkeypatch):
    monkeypatch.setattr(field, "_PIECE_VALUES", 50_000)
    lf = np.random.default_rng(0).random((3, 96, 96, 9, 9))
    scene = Scene(forms.hdf5(tmp_path / "s.mat", "LF", lf, chunks=(1, 2, 96, 9, 9)))
    tracemalloc.start()
    store.training_luma(scene)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < lf.nbytes / 4


def test_a_png_that_opencv_writes_with_sixteen_bits_is_not_cut_to_eight(tmp_path):
    lf = np.random.default_rng(0).integers(0, 65536, LEVELS.shape, np.uint16)
    cv2.imwrite(str(tmp_path / "s.png"), forms.mosaic_of(lf)[..., ::-1])
    np.testing.assert_array_equal(read(tmp_path / "s.png", "mosaic"), lf / 65535)
