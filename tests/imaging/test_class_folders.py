"""A folder of images is a cohort only where it is clear whose each view is."""

import numpy as np
import pytest
from PIL import Image, ImageDraw
from pydicom import uid

from cadsearch.data.images import ImageFormat
from cadsearch.data.layout import TableLayout
from cadsearch.data.loading import stated_ids
from cadsearch.errors import InputError
from cadsearch.imaging.class_folders import is_image_folder, load_folder
from cadsearch.imaging.cohorts import read_cohort
from cadsearch.spec.options import ImageOptions

CLASSES = ("sick", "well")


def view(seed):
    return np.random.default_rng(seed).integers(40, 200, (128, 128), np.uint8)


def drawn(background, **style):
    image = Image.fromarray(background).convert("RGB")
    ImageDraw.Draw(image).ellipse((30, 40, 90, 100), **style)
    return image


BLACK = np.zeros((128, 128), np.uint8)
MASK = drawn(BLACK, fill="white")


@pytest.fixture
def put(tmp_path, save):
    """Saves a different view under each name, or else the image that is given."""

    def put(*names, image=None, **tags):
        for name in names:
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            if image:
                image.save(tmp_path / name)
            else:
                save(tmp_path / name, view(list(name.encode())), **tags)

    return put


@pytest.fixture
def patients(tmp_path):
    """Gives each view's patient, by its path."""

    def patients(positive="sick", **flags):
        layout = TableLayout(positive=positive, **flags)
        cohort = load_folder(tmp_path, layout, image_column="file", need_labels=False)
        owners = cohort.patients.index[cohort.candidate_patients]
        return dict(zip(cohort.candidates["image_id"], owners, strict=True))

    return patients


def test_no_view_is_dropped_for_its_name(tmp_path, put, patients):
    names = ["IM0001", "2.dicom", "1.2.840.7", "a.IMA", "a.png", "mask.png", "a_outline.png"]
    names = [f"sick/P1/{name}" for name in names] + ["well/Mask, J/IM0001"]
    put(*names)
    assert is_image_folder(tmp_path)
    assert patients() == {name: name.split("/")[1] for name in names}


@pytest.mark.parametrize(
    ("name", "image"),
    [
        ("sick/P1/a_mask.png", MASK),
        ("sick/P1/a_tumour.png", MASK),
        ("sick/P1/b.tif", MASK),
        ("sick/P1/aMask.jpg", MASK),
        ("sick/masks/a.jpg", MASK),
        ("sick/lesions/a.png", MASK),
        ("masks/sick/P1/a.png", Image.fromarray(BLACK)),
        ("sick/P1/border.png", drawn(BLACK, outline="red")),
        ("sick/P1/a_outline.png", drawn(view(0), outline="red", width=3)),
        ("sick/P1/overlays/a.png", drawn(view(0), fill="red")),
    ],
)
def test_masks_and_outlines_are_left_out(put, patients, name, image):
    put("sick/P1/a.png", image=Image.fromarray(view(0)))
    put("well/P2/a.png")
    put(name, image=image)
    assert patients() == {"sick/P1/a.png": "P1", "well/P2/a.png": "P2"}


def test_a_blank_or_damaged_view_stays_and_a_report_does_not(tmp_path, put, patients):
    put("sick/P1/IM1", "well/P2/IM1")
    put("sick/P1/blank.png", image=Image.fromarray(BLACK))
    put("sick/P1/IM3", SOPClassUID=uid.BasicTextSRStorage)
    (tmp_path / "sick/P1/IM2").touch()
    assert set(patients()) == {"sick/P1/IM1", "sick/P1/IM2", "sick/P1/blank.png", "well/P2/IM1"}


def test_drawings_are_views_where_there_is_nothing_else(put, patients):
    put("sick/P1/a.png", "well/P2/a.png", image=drawn(BLACK, outline="white"))
    assert len(patients()) == 2


@pytest.mark.parametrize(
    "path", ["{}/{}.png", "{}/images/{}.png", "images/{}/{}.png", "{}/train/{}.png"]
)
def test_the_user_must_say_that_each_image_is_another_person(put, patients, path):
    names = [path.format(kind, n) for kind in CLASSES for n in range(2)]
    put(*names)
    with pytest.raises(InputError, match=r"whose 4 of the images.*--patient-column none"):
        patients()
    assert patients(patient_column="none") == {name: name for name in names}
    assert patients(positive=None) == {name: name for name in names}


@pytest.mark.parametrize(
    ("names", "cause"),
    [
        (["sick/Bilder/1.png", "well/Bilder/1.png", "well/P3/1.png"], "'Bilder' seems"),
        ([f"{kind}/{zoom}/1.png" for kind in CLASSES for zoom in ("40X", "100X")], "'100X' seems"),
        ([f"sick/ductal/{n}.png" for n in range(9)] + ["well/P1/1.png"], "'ductal' seems"),
        (["sick/outlines/1.png", "well/P1/1.png"], "'outlines' seems"),
        (["sick/ductal/P3/a.png", "well/P1/1.png"], "P3/a.png lies too deep"),
        (["P1/sick/a.png", "P2/well/a.png"], "'sick' is not among the outermost"),
        (["train/sick/P1/a.png", "test/sick/P1/b.png", "test/well/P2/a.png"], "outside the test"),
        (["sick/P1/a.png", "well/a.png"], "whose 1 of the images.*--patient-column folder"),
    ],
)
def test_a_layout_in_doubt_is_refused(put, patients, names, cause):
    put(*names)
    with pytest.raises(InputError, match=cause):
        patients()


def test_the_user_may_say_that_folders_are_patients(put, patients):
    put("sick/Smith/2019/a.png", "sick/Smith/2021/a.png", "well/Jones/a.png")
    assert list(patients(patient_column="folder").values()) == ["Jones", "Smith", "Smith"]


@pytest.mark.parametrize(
    ("folders", "told"),
    [(["P1", "P2"], None), (["4711"], None), ("abcdefghij", None), (["Jones", "Smith"], "folder")],
)
def test_new_patients_need_no_folder_for_a_class(put, patients, folders, told):
    owners = {f"{folder}/{view}.png": folder for folder in folders for view in ("cc", "mlo")}
    put(*owners)
    assert patients(positive=None, patient_column=told) == owners


def test_classes_that_are_digits_are_not_taken_for_patients(put, patients):
    put(*(names := ["0/a.png", "0/b.png", "1/c.png"]))
    assert patients(positive=None) == {name: name for name in names}


@pytest.mark.parametrize("told", [None, "none"])
@pytest.mark.parametrize("between", ["", "CC/", "site/study/series/"])
def test_dicom_headers_name_the_patients(put, patients, between, told):
    owners = {f"{CLASSES[n // 4]}/{between}{n}": f"A{n // 2}" for n in range(8)}
    for name, patient in owners.items():
        put(name, PatientID=patient)
    assert patients(patient_column=told) == owners


def test_folders_of_one_person_are_joined(put, patients):
    put("sick/V1/a", "sick/V2/a", PatientID="A")
    put("sick/V2/b.png")
    put("well/V3/a", PatientID="B")
    assert list(patients().values()) == ["V1", "V1", "V1", "V3"]


@pytest.mark.parametrize("anybody", ["Anonymous", "12345"])
def test_an_id_that_everybody_has_names_nobody(put, patients, anybody):
    put("sick/P1/a", "well/P2/a", PatientID=anybody)
    put("well/P3/a.png")
    assert list(patients().values()) == ["P1", "P2", "P3"]


def test_a_folder_with_two_ids_is_refused(put, patients):
    for n, name in enumerate(["sick/P1/a", "sick/P1/b", "well/P2/a"]):
        put(name, PatientID=f"A{n}")
    with pytest.raises(InputError, match="'P1' have 2 patient ids"):
        patients()


def test_a_view_that_has_lost_its_header_is_not_taken_for_a_stranger(tmp_path, put, patients):
    put("IM1", PatientID="A")
    (tmp_path / "IM2").touch()
    with pytest.raises(InputError, match="whose 1 of the images are, such as IM2"):
        patients(positive=None)


def test_a_model_of_images_reads_the_folder_too(tmp_path, put):
    put("sick/P1/IM1", "sick/P1/IM2", "well/P2/IM1")
    cohort = read_cohort(tmp_path, TableLayout(positive="sick"), ImageOptions(), ImageFormat())
    assert cohort.name == tmp_path.name
    assert cohort.patients["label"].to_dict() == {"P1": 1, "P2": 0}
    assert cohort.images.are_usable.tolist() == [True] * 3


def test_a_folder_gets_no_advice_on_columns(tmp_path, put):
    put(*(f"sick/P{n}/{view}.png" for n in range(5) for view in "abc"), "well/P9/a.png")
    assert not load_folder(tmp_path, TableLayout(positive="sick"), image_column="file").notes


def test_only_the_ids_that_files_state_can_be_shared_with_a_test_folder(put, tmp_path):
    put("sick/0.png", "well/0.png")
    put("sick/1.dcm", PatientID="A7")
    layout = TableLayout(positive="sick", patient_column="none")
    assert stated_ids(load_folder(tmp_path, layout, image_column="file"), layout) == {"A7"}
