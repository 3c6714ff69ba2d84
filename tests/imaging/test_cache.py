"""Decoded images on disk, read through the cohort as a sweep reads them."""

import pickle
import resource
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from PIL import Image, ImageFile

from cadsearch.data.images import ImageFormat
from cadsearch.data.layout import TableLayout
from cadsearch.errors import CadsearchError, InputError
from cadsearch.imaging import sources
from cadsearch.imaging.cohorts import read_cohort
from cadsearch.spec.options import ImageOptions
from tests.scans import HEIGHT, WIDTH, write_scans

COUNT = 12


@pytest.fixture
def folder(tmp_path):
    write_scans(tmp_path, COUNT)
    return tmp_path


def read(folder, wanted=ImageFormat(), *, cached=True):  # noqa: B008
    files = ImageOptions(images=folder / "scans", image_column="file")
    workspace = folder if cached else None
    return read_cohort(folder / "scans.csv", TableLayout(), files, wanted, workspace=workspace)


def as_in_the_files(images):
    expected = np.array([np.asarray(Image.open(path)) for path in images.paths]) / np.float32(255)
    return np.array_equal(images[:, 0], expected)


def entries(folder):
    return sorted(filter(lambda x: x.is_file(), (folder / ".cadsearch/images").rglob("*")))


def test_a_later_sweep_decodes_only_the_file_that_changed(folder, monkeypatch):
    first = read(folder)
    changed = folder / "scans" / "scans-person-3.png"
    Image.fromarray(255 - np.asarray(Image.open(changed))).save(changed)
    decoded = []
    real = sources.read_image
    monkeypatch.setattr(sources, "read_image", lambda path: decoded.append(path) or real(path))
    second = read(folder, first.images.format)
    assert as_in_the_files(second.images)
    assert decoded == [changed]
    assert len(entries(folder)) == COUNT
    assert second.fingerprint == read(folder, cached=False).fingerprint != first.fingerprint
    with pytest.raises(CadsearchError, match="changed while the sweep ran"):
        first.images[:]


def test_the_cache_is_private_and_scoring_leaves_none(folder):
    assert as_in_the_files(read(folder, cached=False).images)
    assert not (folder / ".cadsearch").exists()
    read(folder)
    assert not any(x.stat().st_mode & 0o077 for x in [folder / ".cadsearch", *entries(folder)])
    assert not any("person" in str(x.relative_to(folder)) for x in entries(folder))


def test_a_cache_that_is_damaged_or_deleted_is_filled_again(folder):
    images = read(folder).images
    emptied, cut, overwritten = entries(folder)[:3]
    emptied.write_bytes(b"")
    cut.write_bytes(cut.read_bytes()[:500])
    overwritten.write_bytes(bytes(100) + overwritten.read_bytes()[100:])
    assert as_in_the_files(read(folder).images)
    shutil.rmtree(folder / ".cadsearch")
    assert as_in_the_files(images)
    assert len(entries(folder)) == COUNT
    assert not (folder / ".cadsearch").stat().st_mode & 0o077


def test_processes_that_fill_one_cache_and_are_killed_leave_whole_entries(folder):
    images = read(folder).images
    (folder / "images.pickle").write_bytes(pickle.dumps(images))
    program = (
        "import itertools, pickle; pixels = pickle.load(open('images.pickle', 'rb'))._pixels\n"
        "for n in itertools.count():\n"
        f"    pixels.cache.write(pixels.paths[n % {COUNT}], pixels.read(n % {COUNT}))\n"
        "    if n == 100: print(flush=True)"
    )
    shutil.rmtree(folder / ".cadsearch")
    command = [sys.executable, "-c", program]
    writers = [subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE) for _ in range(2)]
    have_written = [writer.stdout.readline() for writer in writers]
    for writer in writers:
        writer.kill()
        writer.communicate()
    assert all(have_written)
    expected = [np.asarray(Image.open(path)) for path in images.paths]
    shutil.rmtree(folder / "scans")
    assert np.array_equal(np.rint(255 * images[:, 0]), expected)


def test_a_worker_is_sent_no_pixels_and_no_other_patients_file(folder):
    images = read(folder).images
    sent = pickle.dumps(images.select(np.arange(6)))
    assert len(sent) < 6 * HEIGHT * WIDTH
    assert images.paths[7].encode() not in sent
    assert as_in_the_files(pickle.loads(sent))


def test_images_of_other_proportions_keep_them_and_their_size(folder):
    rows, columns = np.ogrid[:WIDTH, :HEIGHT]
    disc = np.uint8(40 + 200 * (np.hypot(rows - 16, columns - 12) < 8))
    Image.fromarray(disc).save(folder / "scans" / "scans-person-0.png")
    images = read(folder).images
    assert images.shape[1:] == (1, WIDTH, WIDTH)
    expected = np.pad(disc, ((0, 0), (4, 4)), constant_values=40)
    assert np.array_equal(np.rint(255 * images[0, 0]), expected)

    stored_by_a_release = ImageFormat(shape=(1, HEIGHT, WIDTH), column="file")
    squeezed = read(folder, stored_by_a_release).images[0, 0] > 0.5
    assert squeezed.any(axis=0).sum() > 1.5 * squeezed.any(axis=1).sum()


def test_one_odd_file_among_many_keeps_its_size_its_proportions_and_its_colour(tmp_path):
    write_scans(tmp_path, 120)
    tall = np.random.default_rng(0).integers(0, 256, (96, 20, 3), np.uint8)
    Image.fromarray(tall).save(tmp_path / "scans" / "scans-person-1.png")
    images = read(tmp_path).images
    assert images.shape[1:] == (3, 96, 96)
    [held] = images[np.char.endswith(images.paths.astype(str), "person-1.png")]
    assert np.array_equal(np.rint(255 * held[:, :, 38:58]), np.moveaxis(tall, 2, 0))


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF"])
def test_the_shape_is_that_of_the_images_once_they_are_upright(folder, kind):
    turned = Image.Exif()
    turned[0x0112] = 6
    for file in (folder / "scans").iterdir():
        Image.open(file).convert("RGB").save(file, kind, exif=turned)
    assert read(folder).images.shape[1:] == (1, WIDTH, HEIGHT)


def test_a_small_lesion_in_the_brightest_tissue_of_a_16_bit_image_stays_visible(folder):
    rows, columns = np.ogrid[-100:100, -100:100]
    pixels = np.uint16(500 + 2000 * np.exp(-(rows**2 + columns**2) / 3000))
    pixels[99:101, 99:101] += 400
    pixels[5, 5] = 65535
    for file in (folder / "scans").iterdir():
        Image.fromarray(pixels).save(file)
    image = read(folder).images[0, 0]
    assert image[100, 100] - image[100, 103] > 0.04
    assert image[100, 103] - image[0, 0] > 0.75

    stored_by_a_release = ImageFormat(shape=(1, 200, 200), column="file")
    assert read(folder, stored_by_a_release).images[0, 0, 100, 100:104].tolist() == [1] * 4


def test_a_file_that_is_cut_short_is_unusable_whatever_pillow_has_been_told(folder, monkeypatch):
    monkeypatch.setattr(ImageFile, "LOAD_TRUNCATED_IMAGES", True)
    file = folder / "scans" / "scans-person-3.png"
    file.write_bytes(file.read_bytes()[:400])
    images = read(folder).images
    assert images.paths[~images.are_usable].tolist() == [str(file)]
    assert ImageFile.LOAD_TRUNCATED_IMAGES


def test_a_sweep_is_refused_if_no_image_can_be_used(folder):
    for file in (folder / "scans").iterdir():
        file.write_bytes(b"no image")
    with pytest.raises(InputError, match=r"it is damaged.*'input: paths'"):
        read(folder)


def test_a_write_that_fails_leaves_no_draft_and_a_sweep_under_way_goes_on(folder):
    images = read(folder).images
    shutil.rmtree(folder / ".cadsearch")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (100, limits[1]))
    try:
        is_whole = as_in_the_files(images)
        with pytest.raises(OSError, match="too large"):
            read(folder)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert is_whole
    assert entries(folder) == []


def test_the_cache_may_be_deleted_while_it_is_filled(folder):
    with ThreadPoolExecutor(1) as threads:
        reading = threads.submit(read, folder)
        while not reading.done():
            shutil.rmtree(folder / ".cadsearch/images", ignore_errors=True)
    assert as_in_the_files(reading.result().images)


def test_images_that_are_in_no_cache_can_be_sent_too_and_bring_no_others(folder):
    images = read(folder, cached=False).images
    sent = pickle.dumps(images.select(np.array([7, 2])))
    assert len(sent) < 4 * HEIGHT * WIDTH
    assert as_in_the_files(pickle.loads(sent))
