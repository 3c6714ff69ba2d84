"""A pydicom plugin for the compressions that Pillow lacks.

pydicom's own choice for 12-bit JPEG, pylibjpeg-libjpeg, is under the GPL. imagecodecs is not.
"""

from typing import Any, Final

import imagecodecs
from numpy.typing import NDArray
from pydicom import Dataset, uid
from pydicom.pixels.decoders.base import Decoder, DecodeRunner

_CODECS: Final = {
    uid.JPEGExtended12Bit: "jpeg",
    **dict.fromkeys((uid.JPEGLossless, uid.JPEGLosslessSV1), "jpeg"),
    **dict.fromkeys(uid.JPEGLSTransferSyntaxes, "jpegls"),
    **dict.fromkeys((uid.HTJ2K, uid.HTJ2KLossless, uid.HTJ2KLosslessRPCL), "jpeg2k"),
}
_END_OF_IMAGE: Final = b"\xff\xd9"


def stored_values(dicom: Dataset) -> NDArray[Any]:
    syntax = dicom.file_meta.TransferSyntaxUID
    if not is_available(syntax) or (syntax == uid.JPEGExtended12Bit and dicom.BitsStored == 8):
        return dicom.pixel_array
    decoder = Decoder(syntax)  # not pydicom's shared one, which the caller's program may use too
    decoder.add_plugin("imagecodecs", (__name__, decode_frame.__name__))
    return decoder.as_array(dicom)[0]


def is_available(syntax: str) -> bool:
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
