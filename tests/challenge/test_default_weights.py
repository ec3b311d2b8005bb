import cv2
import numpy as np
import pytest

import models
from challenge import api
from challenge.data import colour
from challenge.data.bicubic import enlarge, shrink
from challenge.evaluation.metrics import psnr
from tests.scenes import rendered


def test_they_are_small_and_saw_only_rendered_scenes():
    origin = models.load_with_provenance(models.DEFAULT_WEIGHTS)[1]
    assert models.DEFAULT_WEIGHTS.stat().st_size <= 2_000_000
    assert (origin.training_sets, origin.training_scenes) == (["external/Rendered"], [])
    assert origin.is_from_scratch


def test_they_beat_bicubic_on_a_new_scene():
    truth = colour.luma(rendered(seed=7)).float()
    low = shrink(truth)
    assert psnr(models.load()(low[None])[0].detach(), truth) > psnr(enlarge(low), truth) + 2


def test_upscale_uses_them_unless_given_others(lfsr, untrained):
    scene = "data/NTIRE_Val_Real/inference/01.mat"
    lfsr(f"upscale {scene} --out views")
    np.testing.assert_array_equal(
        cv2.imread("views/View_1_3.png")[..., ::-1], api.upscale(api.load(), api.read(scene))[1, 3]
    )


@pytest.mark.parametrize("track", [1, 2])
def test_tracks_1_and_2_refuse_them(track, lfsr, untrained):
    assert "external data" in lfsr(f"run --track {track} --data data --weights {models.DEFAULT_WEIGHTS}", fails=True)
