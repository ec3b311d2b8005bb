import pytest
import torch
from torch.testing import assert_close

import models


@pytest.fixture
def network():
    """With weights large enough that the residual outweighs the interpolation."""
    network = models.build("parallax", channels=8, depth=2, output_gain=1.0).double()
    for parameter in network.parameters():
        torch.nn.init.normal_(parameter, std=0.3)
    return network


@pytest.mark.parametrize(("axes", "is_symmetry"), [((1, 3), True), ((2, 4), True), ((3,), False), ((1, 2), False)])
def test_the_output_follows_exactly_the_flips_that_keep_a_light_field_true(network, axes, is_symmetry):
    luma = torch.rand(2, 5, 5, 6, 7).double()
    assert torch.allclose(network(luma.flip(axes)), network(luma).flip(axes)) == is_symmetry


def test_a_pixel_reaches_all_views_but_only_two_pixels_for_each_block_and_two_more(network):
    luma = torch.rand(1, 5, 5, 17, 17).double()
    changed = luma.clone()
    changed[0, 1, 4, 8, 8] += 1
    reached = (network(changed) != network(luma))[0].unflatten(3, (17, 4)).unflatten(2, (17, 4)).any((3, 5))
    expected = torch.zeros(17, 17, dtype=torch.bool)
    expected[2:15, 2:15] = True
    assert_close(reached, expected.expand_as(reached))


def test_channels_that_the_mirrors_cannot_share_are_refused():
    with pytest.raises(ValueError, match="multiple of 4"):
        models.build("parallax", channels=30)
