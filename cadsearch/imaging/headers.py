"""What an image file's header says: whose image it is, of what kind, and how large."""

import datetime
import re
import warnings
from dataclasses import dataclass
from pathlib import Path
from typing import Final

from pydicom import Dataset, uid

from cadsearch.data.images import Sides
from cadsearch.imaging.dicom import holds_dicom, open_dicom
from cadsearch.imaging.pictures import raster_header

NOT_AN_IMAGE: Final = "not an image"
RAW: Final = "raw (FOR PROCESSING)"
TOMOSYNTHESIS: Final = "tomosynthesis"
MASK_OR_CROP: Final = "a mask or a crop"

# CBIS-DDSM's PatientID names the image, as in Mass-Test_P_00820_RIGHT_CC.
_CBIS_ID: Final = re.compile(r"(?:^|_)(P_\d{5})_(?:LEFT|RIGHT)_(?:CC|MLO)")
_OTHER_MODALITIES: Final = ("US", "MR", "CT", "PT", "NM", "XA", "RF", "BMD", "SM", "XC", "ES")
_OTHER_PARTS: Final = re.compile(
    "CHEST|ABDOMEN|PELVIS|SKULL|HEAD|.?SPINE|SHOULDER|ELBOW|WRIST|HAND|HIP|KNEE|ANKLE|FOOT"
)
_CUT_OUT: Final = re.compile(r"\b(cropped images?|roi masks?|thumbnails?)\b", re.IGNORECASE)
_HOLOGIC_VOLUME: Final = 0x7E011010  # slices, in a private sequence of a Secondary Capture


@dataclass(frozen=True)
class Header:
    """What an image file's header says.

    A field is empty if the file does not state it, or is too damaged to be believed.

    Attributes:
        stated_id: DICOM's ``PatientID``.
        person: The name, birth date and issuer that go with that id.
        study, date: The ``StudyInstanceUID``, and the study's day as YYYY-MM-DD.
        breast: ``L`` or ``R``.
        sides: The height and width in pixels.
        is_colour: Whether it is stored in colour, as greys may be too.
        is_mammogram: Whether its class is that of digital mammograms for presentation.
        other_kind: What it is, if that is shown to be no mammogram for presentation.
    """

    stated_id: str = ""
    person: tuple[str, ...] = ()
    study: str = ""
    date: str = ""
    breast: str = ""
    sides: Sides = (0, 0)
    is_colour: bool = False
    is_dicom: bool = False
    is_mammogram: bool = False
    other_kind: str = ""

    @property
    def side(self) -> int:
        return max(self.sides)

    @property
    def patient(self) -> str:
        if person := _CBIS_ID.search(self.stated_id):
            return person[1]
        return self.stated_id


def read_header(path: Path) -> Header:
    """What the file says of itself, which is nothing if it is damaged."""
    try:
        with warnings.catch_warnings(action="ignore"):
            if holds_dicom(path):
                return _dicom_header(open_dicom(path, header_only=True))
            sides, is_colour = raster_header(path)
            return Header(sides=sides, is_colour=is_colour)
    except Exception:  # read_image reports the damage
        return Header()


def _dicom_header(dicom: Dataset) -> Header:
    sop_class = uid.UID(
        dicom.get("SOPClassUID") or dicom.file_meta.get("MediaStorageSOPClassUID") or ""
    )
    is_image = sop_class.type != "SOP Class" or "Image" in sop_class.name
    if is_image and "Rows" not in dicom:  # the file ends early, perhaps in the middle of the id
        return Header()
    name = " ".join(re.findall(r"\w+", _text(dicom, "PatientName")))
    return Header(
        stated_id=str(dicom.get("PatientID") or "").strip(),
        person=(name, _text(dicom, "PatientBirthDate"), _text(dicom, "IssuerOfPatientID")),
        study=_text(dicom, "StudyInstanceUID"),
        date=_study_date(dicom),
        breast=_breast(dicom),
        sides=(dicom.get("Rows") or 0, dicom.get("Columns") or 0),
        is_colour=_text(dicom, "PhotometricInterpretation").startswith(("RGB", "YBR", "PAL")),
        is_dicom=True,
        is_mammogram=sop_class == uid.DigitalMammographyXRayImageStorageForPresentation,
        other_kind=_other_kind(dicom, sop_class) if is_image else NOT_AN_IMAGE,
    )


def _study_date(dicom: Dataset) -> str:
    if _CBIS_ID.search(_text(dicom, "PatientID")):  # its dates are those of scanning each film
        return ""
    try:
        return datetime.date.fromisoformat(_text(dicom, "StudyDate").replace(".", "")).isoformat()
    except ValueError:
        return ""


def _other_kind(dicom: Dataset, sop_class: uid.UID) -> str:
    modality = _text(dicom, "Modality")
    if (
        "For Processing" in sop_class.name
        or _text(dicom, "PresentationIntentType") == "FOR PROCESSING"
    ):
        return RAW
    if _is_tomosynthesis(dicom, sop_class):
        return TOMOSYNTHESIS
    if "Mammography" in sop_class.name:
        return ""
    if modality in _OTHER_MODALITIES:
        return f"of modality {modality}"
    if modality != "MG" and _OTHER_PARTS.fullmatch(_text(dicom, "BodyPartExamined")):
        return "of another part of the body"
    if modality == "DOC" or _text(dicom, "ConversionType") == "SD":
        return "a scanned document"
    return MASK_OR_CROP if _CUT_OUT.search(_text(dicom, "SeriesDescription")) else ""


def _is_tomosynthesis(dicom: Dataset, sop_class: uid.UID) -> bool:
    """Whether the file is tomosynthesis. A synthetic 2D view stored as a mammogram is not."""
    terms = set(dicom.get("ImageType") or ())
    is_stack = int(dicom.get("NumberOfFrames") or 1) > 1 or sop_class == uid.CTImageStorage
    return (
        sop_class.name.startswith(("Breast Tomosynthesis", "Breast Projection"))
        or (bool(terms & {"TOMOSYNTHESIS", "TOMO_PROJ"}) and "GENERATED_2D" not in terms)
        or (_text(dicom, "Modality") == "MG" and is_stack)
        or (sop_class == uid.SecondaryCaptureImageStorage and _HOLOGIC_VOLUME in dicom)
    )


def _breast(dicom: Dataset) -> str:
    sides = [_text(dicom, "ImageLaterality"), _text(dicom, "Laterality")]
    for group in dicom.get("SharedFunctionalGroupsSequence") or ():
        sides += [_text(item, "FrameLaterality") for item in group.get("FrameAnatomySequence", ())]
    return next((side for side in sides if side in ("L", "R")), "")


def _text(dicom: Dataset, keyword: str) -> str:
    return str(dicom.get(keyword) or "").strip().upper()
