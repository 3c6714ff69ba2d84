import numpy as np
import pytest
from PIL import Image
from pydicom import Dataset
from pydicom.uid import DigitalMammographyXRayImageStorageForPresentation, RLELossless
from scipy import ndimage


@pytest.fixture(scope="session")
def phantom():
    """Makes a breast 100 mm high at the left edge, with a mass at each (x, y) given in mm."""

    def make(*masses, spacing=0.4, seed=0):
        coarse = np.random.default_rng(seed).normal(size=(25, 20))
        tissue = ndimage.zoom(coarse, 4 / spacing, grid_mode=True, mode="nearest")
        y, x = (np.indices(tissue.shape) + 0.5) * spacing
        thickness = np.clip(8 * (1 - (x / 65) ** 2 - ((y - 50) / 47) ** 2), 0, 1)
        grey = 110 + 3 * tissue
        for mass_x, mass_y in masses:
            grey += 70 * np.exp(-((x - mass_x) ** 2 + (y - mass_y) ** 2) / (2 * 4**2))
        return np.rint(grey * thickness).astype(np.uint8)

    return make


@pytest.fixture(scope="session")
def save():
    """Saves pixels in the format that the suffix names; with no known suffix, as DICOM."""

    def write(path, pixels, *, photometric="MONOCHROME2", rle=False, **tags):
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".png", ".pgm", ".tif"):
            Image.fromarray(pixels).save(path)
            return path
        dicom = Dataset()
        dicom.SOPClassUID = DigitalMammographyXRayImageStorageForPresentation
        dicom.set_pixel_data(pixels, photometric, 8 * pixels.itemsize)
        dicom.update(tags)
        if rle:
            dicom.compress(RLELossless)
        dicom.save_as(path, enforce_file_format=True)
        return path

    return write
