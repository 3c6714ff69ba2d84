"""One image file to pixels, brighter where tissue is denser, and what the file says of itself."""

import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Final

import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL import Image, TiffImagePlugin
from pydicom.misc import is_dicom
from pydicom.pixels import apply_modality_lut

from cadsearch.errors import InputError

MAX_PIXELS: Final = 80_000_000
DICOM_SUFFIXES: Final = (".dcm", ".dicom")
OTHER_SUFFIXES: Final = (".pgm", ".png", ".tif", ".tiff", ".jpg", ".jpeg")

# CBIS-DDSM's PatientID names the image, as in Mass-Test_P_00820_RIGHT_CC.
_CBIS_ID = re.compile(r"(?:^|_)(P_\d{5})_(?:LEFT|RIGHT)_(?:CC|MLO)")


@dataclass(frozen=True, eq=False)
class Mammogram:
    """``spacing`` is in mm per pixel, down and across, or None if the file states none."""

    pixels: NDArray[np.float32]
    spacing: tuple[float, float] | None


def read_mammogram(path: Path) -> Mammogram:
    try:
        with warnings.catch_warnings(action="ignore"):  # on odd tags, which may quote a patient
            mammogram = _read_dicom(path) if holds_dicom(path) else _read_picture(path)
    except Image.DecompressionBombError as error:
        raise _too_large() from error
    except Exception as error:  # decoders raise all kinds of errors on a damaged file
        raise InputError(" ".join(str(error).split()) or type(error).__name__) from error
    if not np.isfinite(mammogram.pixels).all():
        raise InputError("some of its pixels are not finite numbers")
    return mammogram


def holds_dicom(path: Path) -> bool:
    return path.suffix.lower() in DICOM_SUFFIXES or is_dicom(path)


def stated_patient(path: Path) -> str | None:
    """The person that a DICOM header names, even if the pixels after it are damaged."""
    try:
        with warnings.catch_warnings(action="ignore"):
            header = pydicom.dcmread(path, stop_before_pixels=True)
            stated = str(header.get("PatientID") or "").strip()
    except Exception:  # read_mammogram reports the damage
        return None
    if "Rows" not in header:  # the file ends early, perhaps in the middle of the id
        return None
    return person[1] if (person := _CBIS_ID.search(stated)) else stated or None


def _read_dicom(path: Path) -> Mammogram:
    dicom = pydicom.dcmread(path, defer_size="1 MB")
    if "PixelData" not in dicom:
        raise InputError("it holds no pixels, or ends before they do")
    _check_size(dicom.Rows, dicom.Columns, frames=int(dicom.get("NumberOfFrames") or 1))
    if dicom.PhotometricInterpretation not in ("MONOCHROME1", "MONOCHROME2"):
        raise InputError(f"it is in colour ({dicom.PhotometricInterpretation})")
    pixels = apply_modality_lut(dicom.pixel_array, dicom).astype(np.float32)
    if dicom.PhotometricInterpretation == "MONOCHROME1":
        pixels = pixels.max() - pixels
    spacing = dicom.get("PixelSpacing") or dicom.get("ImagerPixelSpacing")
    down, across = np.broadcast_to(np.array(spacing or 0, float), 2).tolist()
    return Mammogram(pixels, (down, across) if down > 0 and across > 0 else None)


def _read_picture(path: Path) -> Mammogram:
    """A picture's dots per inch are ignored: most programs write a default there."""
    with Image.open(path, formats=("PPM", "PNG", "TIFF", "JPEG")) as image:
        _check_size(*image.size, frames=getattr(image, "n_frames", 1))
        pixels = np.asarray(image.convert("F"))
        # Pillow applies a TIFF's "white is zero" to 8-bit pixels only.
        if isinstance(image, TiffImagePlugin.TiffImageFile) and image.mode != "L":
            white_is_zero = image.tag_v2.get(TiffImagePlugin.PHOTOMETRIC_INTERPRETATION) == 0
            pixels = pixels.max() - pixels if white_is_zero else pixels
    return Mammogram(pixels, None)


def _check_size(height: int, width: int, frames: int) -> None:
    if frames > 1:
        raise InputError(f"it has {frames} frames; save each view as a file of its own")
    if height * width > MAX_PIXELS:
        raise _too_large()


def _too_large() -> InputError:
    return InputError(f"it has more than {MAX_PIXELS // 10**6} million pixels; scale it down")
