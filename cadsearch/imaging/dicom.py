"""A DICOM file's pixels, as the standard has a viewer show them (PS3.3 C.11), and its header."""

import re
import warnings
from pathlib import Path
from typing import Any, Final

import imagecodecs
import numpy as np
import pydicom
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels import apply_color_lut, apply_windowing
from pydicom.pixels.decoders.base import Decoder, DecodeRunner
from skimage.segmentation import clear_border

from cadsearch.arrays import Floats, Indices, Mask
from cadsearch.errors import InputError
from cadsearch.imaging.pictures import Picture, Spacing, check_size, holds_raster, start_of

DICOM_SUFFIXES: Final = (".dcm", ".dicom")

# The preamble and its mark or, as older archives store them, at once a tag of group 2 or 8.
_FILE_START: Final = re.compile(
    rb".{128}DICM|[\x02\x08]\x00[\x00-\x20]\x00|\x00\x08\x00[\x00-\x20]", re.S
)
_SYNTAXES: Final[dict[object, uid.UID]] = {
    (True, True): uid.ImplicitVRLittleEndian,
    (False, True): uid.ExplicitVRLittleEndian,
    (False, False): uid.ExplicitVRBigEndian,
}

_CODECS: Final = {
    uid.JPEGExtended12Bit: "jpeg",
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys((uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL), "jpeg2k"),
}
_END_OF_IMAGE: Final = b"\xff\xd9"


def holds_dicom(path: Path) -> bool:
    """Whether the file starts as DICOM does, or is named so and starts as no other image does."""
    if _FILE_START.match(start_of(path)):
        return True
    return path.suffix.lower() in DICOM_SUFFIXES and not holds_raster(path)


def open_dicom(path: Path, header_only: bool = False) -> Dataset:
    dicom = pydicom.dcmread(path, defer_size="1 MB", stop_before_pixels=header_only, force=True)
    if not dicom.file_meta.get("TransferSyntaxUID"):
        dicom.file_meta.TransferSyntaxUID = _SYNTAXES[dicom.original_encoding]
    return dicom


def has_window(path: Path) -> bool:
    """Whether the file is DICOM, and says which of its values are black and white."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if not holds_dicom(path):
                return False
            dicom = open_dicom(path, header_only=True)
            _normalise_display(dicom)
            return "WindowWidth" in dicom or "VOILUTSequence" in dicom
    except Exception:  # read_image reports the damage
        return False


def read_dicom(path: Path) -> Picture:
    dicom = open_dicom(path)
    if "PixelData" not in dicom or "Rows" not in dicom:
        raise InputError("it holds no pixels, or ends before they do")
    check_size(dicom.Rows, dicom.Columns, frames=int(dicom.get("NumberOfFrames") or 1))
    if dicom.BitsStored > 16:
        raise InputError(f"it has {dicom.BitsStored} bits per pixel, and the limit is 16")
    stored = _stored_values(dicom)
    if dicom.PhotometricInterpretation.startswith("MONOCHROME"):
        return Picture(*_as_shown(stored, dicom), _spacing(dicom))
    if dicom.PhotometricInterpretation == "PALETTE COLOR":
        stored = apply_color_lut(stored, dicom)
    white = 255 if stored.itemsize == 1 else None
    return Picture(stored[..., :3].astype(np.float32), white, _spacing(dicom))


def _as_shown(stored: NDArray[Any], dicom: Dataset) -> tuple[NDArray[np.float32], float | None]:
    """The pixels, through a table of the levels in use, and the value of white."""
    padding = _padding(stored, dicom)
    # Only from the edge inwards: dense tissue may saturate at the same value.
    outside = padding & ~clear_border(padding) if padding.any() else padding
    lowest = int(stored.min(where=~padding, initial=0))
    highest = 2 ** max(int(stored.max(where=~outside, initial=0)).bit_length(), 8) - 1
    shades, white = _shades(np.arange(lowest, highest + 1), dicom)
    pixels = shades.astype(np.float32).take(stored.astype(np.int32) - lowest, mode="clip")
    pixels[outside] = 0
    return pixels, white


def _padding(stored: NDArray[Any], dicom: Dataset) -> Mask:
    value = dicom.get("PixelPaddingValue")
    if value is None:
        return np.zeros(stored.shape, bool)
    limit = dicom.get("PixelPaddingRangeLimit")
    # A negative value is often written unsigned, so the cast is meant to wrap.
    ends = np.array([value, value if limit is None else limit])
    ends = ends.astype(np.int16) if dicom.PixelRepresentation else ends.astype(np.uint16)
    return (stored >= ends.min()) & (stored <= ends.max())


def _shades(levels: Indices, dicom: Dataset) -> tuple[Floats, float | None]:
    """The brightness of each stored level, from 0 for black, and that of white if there is one."""
    _normalise_display(dicom)
    shades = _modality_values(levels, dicom)
    has_white = True
    if "VOILUTSequence" in dicom:
        table = dicom.VOILUTSequence[0]
        is_signed = _modality_values(_possible_ends(dicom), dicom).min() < 0
        shades = _looked_up(shades, table, is_signed=is_signed)
        black = 0
        white = 2 ** int(_entries(table).max()).bit_length() - 1  # many overstate their depth
    elif "WindowWidth" in dicom:  # its ends are black and white, whatever the pixels (C.11.2.1.2)
        shades = apply_windowing(shades, dicom)
        black, white = apply_windowing(np.array([-np.inf, np.inf]), dicom)
    else:
        black = shades.min()
        white = shades.max()
        has_white = dicom.BitsStored <= 8
    # These two state one inversion, and do not cancel.
    is_inverse = dicom.get("PresentationLUTShape") == "INVERSE"
    if is_inverse or dicom.PhotometricInterpretation == "MONOCHROME1":
        black, white = white, black
    brightness = np.abs(shades - float(black))
    return brightness, abs(float(white) - float(black)) if has_white else None


def _possible_ends(dicom: Dataset) -> Indices:
    """The lowest and the highest level that the pixels could have."""
    count = 2**dicom.BitsStored
    lowest = -count // 2 if dicom.PixelRepresentation else 0
    return np.array([lowest, lowest + count - 1])


def _modality_values(levels: Indices, dicom: Dataset) -> Floats:
    if "ModalityLUTSequence" in dicom:
        table = dicom.ModalityLUTSequence[0]
        return _looked_up(levels, table, is_signed=bool(dicom.PixelRepresentation))
    return levels * float(dicom.RescaleSlope) + float(dicom.RescaleIntercept)


def _looked_up(values: NDArray[Any], table: Dataset, *, is_signed: bool) -> Floats:
    """The values through a lookup table. ``is_signed`` says that they could be negative.

    The first value that the table maps is then signed too (C.11.2.1.1). Under implicit VR nothing
    else says so, and pydicom's guess overlooks the rescale.
    """
    first = table.LUTDescriptor[1]
    is_implicit = table.original_encoding[0]
    if is_implicit or first >= 0:
        first = int(np.array(first).astype(np.int16 if is_signed else np.uint16))
    places = np.floor(values - first).astype(np.intp)
    return _entries(table).take(places, mode="clip").astype(float)


def _entries(table: Dataset) -> NDArray[Any]:
    """A lookup table's entries. Those of 8 bits may have a word each, or be packed two to one."""
    count, _, bits = table.LUTDescriptor
    count = count % 2**16 or 2**16
    entries = table.LUTData
    if isinstance(entries, bytes):
        is_little_endian = table.original_encoding[1]
        entries = np.frombuffer(entries, "<u2" if is_little_endian else ">u2")
    entries = np.array(entries, ndmin=1).astype("<u2")
    if bits == 8 and len(entries) < count:
        entries = entries.view(np.uint8)
    if len(entries) < count:
        raise InputError("its lookup table ends early")
    return entries[:count]


def _normalise_display(dicom: Dataset) -> None:
    """Bring the display attributes to the top level, and mend those that are empty or senseless.

    Viewers pass over such attributes, but pydicom fails.
    """
    for groups in ("SharedFunctionalGroupsSequence", "PerFrameFunctionalGroupsSequence"):
        for group in (dicom.get(groups) or ())[:1]:
            for name in ("PixelValueTransformationSequence", "FrameVOILUTSequence"):
                for item in (group.get(name) or ())[:1]:
                    dicom.update(item)
    dicom.RescaleSlope = _numbers(dicom, "RescaleSlope")[0] or 1
    dicom.RescaleIntercept = _numbers(dicom, "RescaleIntercept")[0]
    dicom.VOILUTFunction = dicom.get("VOILUTFunction") or "LINEAR"
    if _numbers(dicom, "WindowWidth")[0] <= 0 or dicom.get("WindowCenter") in (None, ""):
        dicom.pop("WindowWidth", None)
    for name in ("ModalityLUTSequence", "VOILUTSequence"):
        table = next(iter(dicom.get(name) or ()), Dataset())
        if not (table.get("LUTDescriptor") and table.get("LUTData")):
            dicom.pop(name, None)


def _spacing(dicom: Dataset) -> Spacing | None:
    """The millimetres of the patient per pixel, if the file states them.

    ``PixelSpacing`` is measured in the patient only if it differs from the detector's (PS3.3
    10.7.1).
    """
    stated = _pair(dicom, "PixelSpacing")
    at_detector = _pair(dicom, "ImagerPixelSpacing") or _pair(dicom, "NominalScannedPixelSpacing")
    if not at_detector or (stated and not np.allclose(stated, at_detector, rtol=1e-3)):
        return stated
    magnification = _magnification(dicom)
    return at_detector[0] / magnification, at_detector[1] / magnification


def _magnification(dicom: Dataset) -> float:
    factor = _numbers(dicom, "EstimatedRadiographicMagnificationFactor")[0]
    if not factor and (to_patient := _numbers(dicom, "DistanceSourceToPatient")[0]):
        factor = _numbers(dicom, "DistanceSourceToDetector")[0] / to_patient
    return factor if 1 <= factor <= 4 else 1


def _pair(dicom: Dataset, keyword: str) -> Spacing | None:
    values = _numbers(dicom, keyword)
    return (values[0], values[-1]) if all(0 < value < np.inf for value in values) else None


def _numbers(dicom: Dataset, keyword: str) -> list[float]:
    """An attribute's values, or one 0 where it is absent or empty."""
    return [float(value or 0) for value in np.ravel(dicom.get(keyword))]


def _stored_values(dicom: Dataset) -> NDArray[Any]:
    """The pixels, with imagecodecs as pydicom's plugin for the compressions that Pillow lacks.

    pydicom's own choice for 12-bit JPEG, pylibjpeg-libjpeg, is under the GPL. imagecodecs is not.
    """
    syntax = dicom.file_meta.TransferSyntaxUID
    if not is_available(syntax) or (syntax == uid.JPEGExtended12Bit and dicom.BitsStored == 8):
        return dicom.pixel_array
    decoder = Decoder(syntax)  # not pydicom's shared one, which the caller's program may use too
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder.as_array(dicom)[0]


def is_available(syntax: str) -> bool:
    """Whether ``decode_frame`` takes that syntax. pydicom asks a plugin's module by this name."""
    return syntax in _CODECS


def decode_frame(source: bytes, runner: DecodeRunner) -> bytearray:
    if _END_OF_IMAGE not in source[-16:]:  # libjpeg would make up the rest
        raise ValueError("the compressed pixels end early")
    frame = getattr(imagecodecs, f"{_CODECS[runner.transfer_syntax]}_decode")(source)
    if frame.shape[:2] != (runner.rows, runner.columns):
        raise ValueError("the compressed pixels are not of the size that the header states")
    runner.set_option("bits_allocated", 8 * frame.itemsize)
    runner.set_option("planar_configuration", 0)
    return bytearray(frame.tobytes())
