import struct
import zlib

import numpy as np
import pytest
import tifffile
from PIL import Image

from cadsearch.errors import InputError
from cadsearch.imaging.reading.mammogram import read_mammogram, stated_patient


def ramp(dtype):
    return np.linspace(0, np.iinfo(dtype).max, 12 * 10).reshape(12, 10).astype(dtype)


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("name", ["a.pgm", "a.png", "a.tif", "a.dcm", "IM0001"])
def test_every_format_keeps_every_bit(tmp_path, save, name, dtype):
    path = save(tmp_path / name, ramp(dtype))
    np.testing.assert_array_equal(read_mammogram(path).pixels, ramp(dtype))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize("rle", [False, True])
def test_monochrome1_is_inverted(tmp_path, save, dtype, rle):
    path = save(tmp_path / "a.dcm", ~ramp(dtype), photometric="MONOCHROME1", rle=rle)
    np.testing.assert_array_equal(read_mammogram(path).pixels, ramp(dtype))


@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
@pytest.mark.parametrize(
    ("byteorder", "photometric"), [("<", "minisblack"), (">", "minisblack"), ("<", "miniswhite")]
)
def test_a_tiff_is_read_as_it_is_shown(tmp_path, dtype, byteorder, photometric):
    stored = ramp(dtype) if photometric == "minisblack" else ~ramp(dtype)
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric=photometric, byteorder=byteorder)
    np.testing.assert_array_equal(read_mammogram(tmp_path / "a.tif").pixels, ramp(dtype))


def test_the_one_tiff_layout_that_pillow_lacks_is_refused_and_not_misread(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", ramp(np.uint16), photometric="miniswhite", byteorder=">")
    with pytest.raises(InputError):
        read_mammogram(tmp_path / "a.tif")


@pytest.mark.parametrize("mode", ["RGB", "RGBA", "P", "LA"])
def test_grey_saved_as_colour_is_the_same_grey(tmp_path, mode):
    Image.fromarray(ramp(np.uint8)).convert(mode).save(tmp_path / "a.png")
    np.testing.assert_allclose(read_mammogram(tmp_path / "a.png").pixels, ramp(np.uint8), atol=1e-3)


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({}, None),
        ({"PixelSpacing": [0, 0]}, None),
        ({"ImagerPixelSpacing": [0.07, 0.1]}, (0.07, 0.1)),
        ({"PixelSpacing": [0.05, 0.05], "ImagerPixelSpacing": [0.1, 0.1]}, (0.05, 0.05)),
    ],
)
def test_dicom_spacing(tmp_path, save, tags, spacing):
    assert read_mammogram(save(tmp_path / "a.dcm", ramp(np.uint8), **tags)).spacing == spacing


def test_dots_per_inch_are_not_trusted(tmp_path):
    Image.fromarray(ramp(np.uint8)).save(tmp_path / "a.png", dpi=(96, 96))
    assert read_mammogram(tmp_path / "a.png").spacing is None


@pytest.mark.parametrize(
    ("stated", "patient"),
    [
        ("007", "007"),
        ("", None),
        ("Mass-Test_P_00001_RIGHT_CC", "P_00001"),
        ("Calc-Training_P_00001_LEFT_MLO_1", "P_00001"),
        ("P_00001_LEFT_CC.dcm", "P_00001"),
    ],
)
def test_a_patient_id_that_names_the_view_is_cut_to_the_person(tmp_path, save, stated, patient):
    assert stated_patient(save(tmp_path / "a.dcm", ramp(np.uint8), PatientID=stated)) == patient


def test_a_header_cut_inside_the_id_names_nobody(tmp_path, save):
    path = save(tmp_path / "a.dcm", ramp(np.uint8), PatientID="ABCDEF")
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"DEF")])
    assert stated_patient(path) is None


@pytest.mark.parametrize("name", ["a.pgm", "a.png", "a.tif", "a.dcm"])
@pytest.mark.parametrize("kept", [0, 0.1, 0.7])
def test_a_truncated_file_is_refused(tmp_path, save, phantom, name, kept):
    path = save(tmp_path / name, phantom())
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError):
        read_mammogram(path)


@pytest.mark.parametrize("side", [9_000, 12_000, 60_000])
def test_a_huge_image_is_refused_from_its_header(tmp_path, save, side):
    png = save(tmp_path / "a.png", ramp(np.uint8))
    content = png.read_bytes()
    header = b"IHDR" + struct.pack(">II", side, side) + content[24:29]
    png.write_bytes(content[:12] + header + struct.pack(">I", zlib.crc32(header)) + content[33:])
    for path in png, save(tmp_path / "a.dcm", ramp(np.uint8), Rows=side, Columns=side):
        with pytest.raises(InputError, match="more than 80 million pixels"):
            read_mammogram(path)


def test_no_frame_is_dropped_in_silence(tmp_path, save):
    frames = np.stack([ramp(np.uint8)] * 2)
    tifffile.imwrite(tmp_path / "a.tif", frames, photometric="minisblack")
    for path in tmp_path / "a.tif", save(tmp_path / "a.dcm", frames):
        with pytest.raises(InputError, match="2 frames"):
            read_mammogram(path)


def test_pixels_that_are_not_numbers_are_refused(tmp_path, save):
    with pytest.raises(InputError, match="not finite"):
        read_mammogram(save(tmp_path / "a.tif", np.full((4, 4), np.nan, np.float32)))
