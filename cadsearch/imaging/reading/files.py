"""Reading one image file into pixels, whatever its format."""

import warnings
from pathlib import Path

import numpy as np
from PIL import Image

from cadsearch.errors import InputError
from cadsearch.imaging.reading.dicom import holds_dicom, read_dicom
from cadsearch.imaging.reading.picture import NotOnePicture, Picture, too_large
from cadsearch.imaging.reading.raster import read_raster

_VOLUMES_AND_SLIDES = (".nii", ".nii.gz", ".nrrd", ".mha", ".mhd", ".mgz", ".svs", ".ndpi", ".mrxs")


def read_image(path: Path) -> Picture:
    """The picture in an image file.

    Any failure is an ``InputError`` whose text completes "Cannot read the file: ".
    """
    if path.name.lower().endswith(_VOLUMES_AND_SLIDES):
        raise InputError(
            "volumes and slides are not read. A model of your own gets their paths under "
            "'input: paths'"
        )
    try:
        with warnings.catch_warnings(action="ignore"):  # on odd tags, which may quote a patient
            picture = read_dicom(path) if holds_dicom(path) else read_raster(path)
    except NotOnePicture:
        raise
    except Image.DecompressionBombError as error:
        raise too_large() from error
    except Image.UnidentifiedImageError as error:
        raise InputError("it is damaged, or in a format that is not read") from error
    except Exception as error:  # decoders raise all kinds of errors on a damaged file
        raise InputError(" ".join(str(error).split()) or type(error).__name__) from error
    if not np.isfinite(picture.pixels).all():
        raise InputError("some of its pixels are not finite numbers")
    return picture
