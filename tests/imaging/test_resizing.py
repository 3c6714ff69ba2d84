import numpy as np
import pytest

from cadsearch.imaging.pictures import Picture
from cadsearch.imaging.resizing import resized

RAMP = np.linspace(50, 100, 400, dtype=np.float32).reshape(20, 20)


def test_a_picture_with_a_white_keeps_its_brightness_and_its_colours():
    colours = np.dstack([RAMP, 2 * RAMP, 0 * RAMP])
    square = resized(Picture(colours, white=255), (3, 20, 20))
    np.testing.assert_allclose(square, np.moveaxis(colours, 2, 0) / 255, atol=1e-6)


@pytest.mark.parametrize("depth", [1, 16, 256])
def test_one_without_is_stretched_whatever_its_depth(depth):
    expected = np.clip((RAMP - 50.5) / (99.75 - 50.5), 0, 1)
    np.testing.assert_allclose(
        resized(Picture(depth * RAMP), (3, 20, 20)), [expected] * 3, atol=1e-5
    )


def test_nothing_is_cropped_from_a_long_picture():
    pixels = np.zeros((20, 200), np.float32)
    pixels[:, -10:] = 255
    assert resized(Picture(pixels, white=255), (3, 20, 20))[:, :, -1].min() > 0.8


def test_a_speck_on_a_flat_picture_stays_and_a_blank_one_is_black():
    pixels = np.zeros((20, 20), np.float32)
    assert not resized(Picture(pixels), (3, 20, 20)).any()
    pixels[3, 3] = 900
    assert resized(Picture(pixels), (3, 20, 20))[0, 3, 3] == 1
