"""DICOM files: their pixels as the standard has them shown, and what their headers say."""

from pathlib import Path

import imagecodecs
import numpy as np
import pydicom
import pytest
from pydicom import Dataset, uid
from pydicom.data import get_testdata_file
from pydicom.encaps import encapsulate

from cadsearch.errors import InputError
from cadsearch.imaging.files import find_images, read_image
from cadsearch.imaging.headers import MASK_OR_CROP, NOT_AN_IMAGE, RAW, TOMOSYNTHESIS, read_header

LEVELS = np.arange(4096, dtype=np.uint16).reshape(64, 64)
TWELVE_BITS = {"BitsStored": 12, "HighBit": 11}

DOT = np.zeros((2, 2), np.uint8)
CAPTURE = {"SOPClassUID": uid.SecondaryCaptureImageStorage}
PLATE = {"SOPClassUID": uid.ComputedRadiographyImageStorage, "Modality": "CR"}


@pytest.fixture
def shown(tmp_path, save):
    """From 0 for black to 1 for white."""

    def show(**tags):
        picture = read_image(save(tmp_path / "a.dcm", LEVELS, **TWELVE_BITS | tags))
        return picture.pixels / (picture.white or 4095)

    return show


def linear_window(values, centre, width):
    """PS3.3 C.11.2.1.2.1"""
    return np.clip((values - (centre - 0.5)) / (width - 1) + 0.5, 0, 1)


def test_the_first_window_applies_after_the_rescale_and_before_the_inversion(shown):
    window = {"WindowCenter": [3000, 10], "WindowWidth": [2000, 10]}
    actual = shown(photometric="MONOCHROME1", RescaleSlope=2, RescaleIntercept=-100, **window)
    np.testing.assert_allclose(actual, 1 - linear_window(2.0 * LEVELS - 100, 3000, 2000), atol=1e-6)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
@pytest.mark.parametrize(("centre", "width"), [(2048, 4096), (100, 3000), (-50, 9000)])
def test_a_windows_ends_are_black_and_white_whatever_the_brightest_pixel(
    tmp_path, save, photometric, centre, width
):
    expected = linear_window(900, centre, width)
    for brightest in (1000, 2000, 4095):
        pixels = np.full((8, 8), 900, np.uint16)
        pixels[4, 4] = brightest
        tags = {"WindowCenter": centre, "WindowWidth": width, "photometric": photometric}
        picture = read_image(save(tmp_path / "a.dcm", pixels, **TWELVE_BITS | tags))
        shade = picture.pixels[0, 0] / picture.white
        assert shade == pytest.approx(expected if photometric[-1] == "2" else 1 - expected)


@pytest.mark.parametrize("groups", ["Shared", "PerFrame"])
def test_a_window_and_a_rescale_are_read_in_functional_groups(shown, groups):
    group, window, rescale = Dataset(), Dataset(), Dataset()
    window.WindowCenter, window.WindowWidth = 3000, 2000
    rescale.RescaleSlope, rescale.RescaleIntercept = 2, -100
    group.FrameVOILUTSequence, group.PixelValueTransformationSequence = [window], [rescale]
    actual = shown(**{f"{groups}FunctionalGroupsSequence": [group]})
    np.testing.assert_allclose(actual, linear_window(2.0 * LEVELS - 100, 3000, 2000), atol=1e-6)


def test_a_sigmoid_window(shown):
    expected = 1 / (1 + np.exp(-4 * (LEVELS - 2000.0) / 400))
    actual = shown(WindowCenter=2000, WindowWidth=400, VOILUTFunction="SIGMOID")
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("bits", [8, 16])
def test_a_lookup_table_wins_over_the_window(shown, bits):
    curve = np.rint(np.linspace(0, 1, 1000) ** 2 * (2**bits - 1)).astype("<u2")
    table = Dataset()
    table.add_new("LUTDescriptor", "US", [1000, 500, bits])
    table.add_new("LUTData", "OW", curve.tobytes())
    expected = np.interp(LEVELS, np.arange(500, 1500), curve / curve.max())
    actual = shown(VOILUTSequence=[table], WindowCenter=10, WindowWidth=10)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


@pytest.mark.parametrize("photometric", ["MONOCHROME1", "MONOCHROME2"])
def test_an_inverse_shape_inverts_once(shown, photometric):
    actual = shown(photometric=photometric, PresentationLUTShape="INVERSE")
    np.testing.assert_allclose(actual, 1 - LEVELS / 4095, atol=1e-6)


@pytest.mark.parametrize(
    "tags",
    [
        {"RescaleSlope": None, "RescaleIntercept": None},
        {"RescaleSlope": 0, "RescaleIntercept": 0},
        {"WindowCenter": None, "WindowWidth": None},
        {"WindowCenter": 0, "WindowWidth": 0},
        {"WindowWidth": 100},
        {"WindowCenter": 2048, "WindowWidth": 4096, "VOILUTFunction": ""},
        {"VOILUTSequence": [], "ModalityLUTSequence": [], "PresentationLUTShape": ""},
    ],
)
def test_empty_and_senseless_attributes_change_nothing(shown, tags):
    np.testing.assert_allclose(shown(**tags), LEVELS / 4095, atol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "air", "elements"),
    [
        (np.uint16, 4095, [("PixelPaddingValue", "US", 4095)]),
        (np.int16, -2000, [("PixelPaddingValue", "SS", -2000)]),
        (np.int16, -2000, [("PixelPaddingValue", "US", 2**16 - 2000)]),
        (
            np.uint16,
            4050,
            [("PixelPaddingValue", "US", 4095), ("PixelPaddingRangeLimit", "US", 4000)],
        ),
    ],
)
def test_padding_is_black(tmp_path, save, phantom, dtype, air, elements):
    clean = 16 * phantom((30, 30)).astype(dtype)
    dicom = pydicom.dcmread(path := save(tmp_path / "a.dcm", np.where(clean, clean, dtype(air))))
    for element in elements:
        dicom.add_new(*element)
    dicom.save_as(path)
    np.testing.assert_array_equal(read_image(path).pixels, clean)


def test_a_mass_that_saturates_at_the_padding_value_stays_white(tmp_path, save, phantom):
    clean = 16 * phantom().astype(np.uint16)
    clean[70:80, 70:80] = 4095
    path = save(tmp_path / "a.dcm", np.where(clean, clean, 4095), PixelPaddingValue=4095)
    np.testing.assert_array_equal(read_image(path).pixels, clean)


DETECTOR = {"ImagerPixelSpacing": [0.09, 0.18]}
MAGNIFIED = DETECTOR | {"EstimatedRadiographicMagnificationFactor": 1.8}


@pytest.mark.parametrize(
    ("tags", "spacing"),
    [
        ({}, None),
        ({"PixelSpacing": [0, 0]}, None),
        (DETECTOR, (0.09, 0.18)),
        (DETECTOR | {"PixelSpacing": [0, 0]}, (0.09, 0.18)),
        (DETECTOR | {"EstimatedRadiographicMagnificationFactor": 0}, (0.09, 0.18)),
        ({"NominalScannedPixelSpacing": [0.05, 0.05], "PixelSpacing": None}, (0.05, 0.05)),
        (MAGNIFIED, (0.05, 0.1)),
        (MAGNIFIED | {"PixelSpacing": [0.09, 0.18]}, (0.05, 0.1)),
        (MAGNIFIED | {"PixelSpacing": [0.06, 0.12]}, (0.06, 0.12)),
        (DETECTOR | {"DistanceSourceToDetector": 720, "DistanceSourceToPatient": 400}, (0.05, 0.1)),
    ],
)
def test_spacing_is_in_the_patient(tmp_path, save, tags, spacing):
    assert read_image(save(tmp_path / "a.dcm", LEVELS, **tags)).spacing == pytest.approx(spacing)


@pytest.mark.parametrize("has_meta", [False, True])
@pytest.mark.parametrize("implicit", [False, True])
def test_a_file_with_no_preamble_is_found_and_read(tmp_path, save, has_meta, implicit):
    dicom = pydicom.dcmread(path := save(tmp_path / "IM1", LEVELS))
    dicom.preamble = None
    syntaxes = uid.ExplicitVRLittleEndian, uid.ImplicitVRLittleEndian
    dicom.file_meta.TransferSyntaxUID = syntaxes[implicit]
    if not has_meta:
        del dicom.file_meta
    dicom.save_as(path, implicit_vr=implicit, little_endian=True)
    assert b"DICM" not in path.read_bytes()
    np.testing.assert_array_equal(read_image(find_images(tmp_path)["IM1"]).pixels, LEVELS)


def compress(path, syntax, frame):
    dicom = pydicom.dcmread(path)
    dicom.file_meta.TransferSyntaxUID, dicom.PixelData = syntax, encapsulate([frame])
    dicom["PixelData"].VR = "OB"
    dicom.save_as(path)
    return path


@pytest.mark.parametrize(
    ("syntax", "codec", "options", "error"),
    [
        (uid.JPEGLosslessSV1, "jpeg8", {"lossless": True, "bitspersample": 12, "predictor": 1}, 0),
        (uid.JPEGLossless, "ljpeg", {"bitspersample": 12}, 0),
        (uid.JPEGExtended12Bit, "jpeg8", {"level": 100, "bitspersample": 12}, 2),
        (uid.JPEGLSLossless, "jpegls", {}, 0),
        (uid.JPEG2000Lossless, "jpeg2k", {"codecformat": "j2k", "bitspersample": 12}, 0),
        (uid.HTJ2KLossless, "htj2k", {"reversible": True}, 0),
    ],
)
def test_compressed_pixels_are_read_whole_or_not_at_all(
    tmp_path, save, syntax, codec, options, error
):
    path = save(tmp_path / "a.dcm", LEVELS, **TWELVE_BITS)
    frame = bytes(getattr(imagecodecs, f"{codec}_encode")(LEVELS, **options))
    np.testing.assert_allclose(read_image(compress(path, syntax, frame)).pixels, LEVELS, atol=error)
    with pytest.raises(InputError):
        read_image(compress(path, syntax, frame[: len(frame) * 3 // 4]))


@pytest.mark.parametrize(
    ("name", "twin"),
    [
        ("MR_small_jpeg_ls_lossless.dcm", "MR_small.dcm"),
        ("SC_rgb_jpeg_gdcm.dcm", "SC_rgb_rle.dcm"),
    ],
)
def test_other_programs_compressed_files(name, twin):
    compressed, plain = (Path(get_testdata_file(n, download=False)) for n in (name, twin))
    np.testing.assert_array_equal(read_image(compressed).pixels, read_image(plain).pixels)


@pytest.mark.parametrize(
    ("stated", "patient"),
    [
        ("007", "007"),
        ("", ""),
        ("Mass-Test_P_00001_RIGHT_CC", "P_00001"),
        ("Calc-Training_P_00001_LEFT_MLO_1", "P_00001"),
        ("P_00001_LEFT_CC.dcm", "P_00001"),
    ],
)
def test_a_patient_id_that_names_the_view_is_cut_to_the_person(tmp_path, save, stated, patient):
    assert read_header(save(tmp_path / "a.dcm", DOT, PatientID=stated)).patient == patient


def test_a_header_cut_inside_the_id_names_nobody(tmp_path, save):
    path = save(tmp_path / "a.dcm", DOT, PatientID="ABCDEF")
    content = path.read_bytes()
    path.write_bytes(content[: content.index(b"DEF")])
    assert read_header(path).patient == ""


@pytest.mark.parametrize(
    ("tags", "kind"),
    [
        ({}, ""),
        (CAPTURE, ""),
        (CAPTURE | {"Modality": "MG", "SeriesDescription": "full mammogram images"}, ""),
        (PLATE | {"BodyPartExamined": "MAMMA"}, ""),
        ({"SOPClassUID": "1.2.3.4"}, ""),
        ({"ImageType": ["DERIVED", "PRIMARY", "TOMOSYNTHESIS", "GENERATED_2D"]}, ""),
        ({"SOPClassUID": uid.DigitalMammographyXRayImageStorageForProcessing}, RAW),
        (CAPTURE | {"PresentationIntentType": "FOR PROCESSING"}, RAW),
        ({"SOPClassUID": uid.BreastTomosynthesisImageStorage}, TOMOSYNTHESIS),
        ({"SOPClassUID": uid.BreastProjectionXRayImageStorageForPresentation}, TOMOSYNTHESIS),
        ({"ImageType": ["ORIGINAL", "PRIMARY", "TOMO_PROJ"]}, TOMOSYNTHESIS),
        ({"SOPClassUID": uid.CTImageStorage, "Modality": "MG"}, TOMOSYNTHESIS),
        (CAPTURE | {"Modality": "MG", "NumberOfFrames": 40}, TOMOSYNTHESIS),
        ({"SOPClassUID": uid.SegmentationStorage}, NOT_AN_IMAGE),
        ({"SOPClassUID": uid.UltrasoundImageStorage, "Modality": "US"}, "of modality US"),
        (PLATE | {"BodyPartExamined": "CHEST"}, "of another part of the body"),
        (CAPTURE | {"ConversionType": "SD"}, "a scanned document"),
        (CAPTURE | {"SeriesDescription": "ROI mask images"}, MASK_OR_CROP),
    ],
)
def test_what_an_object_is_shown_to_be(tmp_path, save, tags, kind):
    assert read_header(save(tmp_path / "a.dcm", DOT, **tags)).other_kind == kind


def test_slices_hidden_in_a_secondary_capture_are_tomosynthesis(tmp_path, save):
    dicom = pydicom.dcmread(path := save(tmp_path / "a.dcm", DOT, **CAPTURE))
    dicom.private_block(0x7E01, "HOLOGIC, Inc.", create=True).add_new(0x10, "SQ", [])
    dicom.save_as(path)
    assert read_header(path).other_kind == TOMOSYNTHESIS


@pytest.mark.parametrize("name", ["reportsi.dcm", "rtplan.dcm", "rtstruct.dcm", "waveform_ecg.dcm"])
def test_real_objects_without_pixels_are_known(name):
    path = Path(get_testdata_file(name, download=False))
    assert read_header(path).other_kind == NOT_AN_IMAGE


def test_a_mammogram_cut_short_anywhere_is_never_taken_for_something_else(tmp_path, save):
    path = save(tmp_path / "a.dcm", DOT, Modality="MG", PatientID="p")
    content = path.read_bytes()
    for kept in range(len(content)):
        path.write_bytes(content[:kept])
        assert not read_header(path).other_kind


def with_table(path, syntax, first, entries, *, bits=16, packed=False, name="VOILUTSequence"):
    """The file, saved again with a lookup table."""
    order = "<" if syntax.is_little_endian else ">"
    words = np.pad(entries, (0, len(entries) % 2)).astype("u1").view("<u2") if packed else entries
    table = Dataset()
    table.add_new("LUTDescriptor", "SS" if first < 0 else "US", [len(entries), first, bits])
    table.add_new("LUTData", "OW", words.astype(f"{order}u2").tobytes())
    dicom = pydicom.dcmread(path)
    dicom.PixelData = dicom.pixel_array.astype(f"{order}u2").tobytes()
    setattr(dicom, name, [table])
    dicom.file_meta.TransferSyntaxUID = syntax
    pydicom.dcmwrite(path, dicom)
    return path


SYNTAXES = [uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian, uid.ExplicitVRBigEndian]


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize(
    ("stored", "intercept", "first"),
    [
        (LEVELS, -1024, -500),
        (LEVELS.astype(np.int16) - 2048, 0, -500),
        (LEVELS.astype(np.int16), 40_000, 41_000),
        (LEVELS + 40_000, 0, 41_000),
    ],
)
def test_a_table_starts_at_a_signed_value_if_the_rescale_can_give_one(
    tmp_path, save, syntax, stored, intercept, first
):
    curve = np.arange(1024) * 4
    path = save(tmp_path / "a.dcm", stored, RescaleSlope=1, RescaleIntercept=intercept)
    expected = np.interp(stored + float(intercept), first + np.arange(1024), curve)
    picture = read_image(with_table(path, syntax, first, curve))
    np.testing.assert_array_equal(picture.pixels, expected)


@pytest.mark.parametrize("syntax", SYNTAXES)
@pytest.mark.parametrize("name", ["VOILUTSequence", "ModalityLUTSequence"])
@pytest.mark.parametrize(("count", "packed"), [(1000, True), (999, True), (1000, False)])
def test_a_table_of_bytes_may_be_packed(tmp_path, save, syntax, name, count, packed):
    curve = np.arange(count) * 7 % 256
    path = save(tmp_path / "a.dcm", LEVELS)
    with_table(path, syntax, 500, curve, bits=8, packed=packed, name=name)
    expected = np.interp(LEVELS, 500 + np.arange(count), curve)
    np.testing.assert_array_equal(read_image(path).pixels, expected)
