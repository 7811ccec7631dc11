import subprocess
from io import BytesIO

import imagecodecs
import numpy as np
import pytest
from PIL import Image
from PIL.ExifTags import Base as Tag
from PIL.PngImagePlugin import PngInfo
from pydicom import DataElement, dcmread, uid
from pydicom.datadict import DicomDictionary

from federation.data.synthetic import is_synthetic, synthetic_png
from federation.errors import UnreadableImageError
from federation.imaging.deidentify import deidentify
from federation.imaging.pseudonyms import Pseudonyms
from federation.imaging.reader import read_image
from tests.dicom_files import make_dicom, make_item
from tests.federation.imaging.samples import (
    COLOUR,
    GREY,
    LOSSLESS_ENCODERS,
    SIGNED,
    encoded_dicom,
    make_raster,
)

NAME = b"MARGARET"
PSEUDONYMS = Pseudonyms(b"secret")
SECRETS = {"DA": "19470312", "DT": "19470312", "TM": "194703", "UI": "1.2.19470312", "AS": "077Y"}
SECRETS |= dict.fromkeys(("AE", "CS", "LO", "LT", "PN", "SH", "ST", "UC", "UR", "UT"), NAME.decode())
SECRETS |= dict.fromkeys(("OB", "OW", "UN"), NAME)


def copy_of(data):
    """Checked to read as its source does, and not to hold the name."""
    source = read_image(data)
    copy = deidentify(data, source, PSEUDONYMS)
    for before, after in zip(source.scans, read_image(copy.data).scans, strict=True):
        assert np.array_equal(before.pixels, after.pixels)
        assert (before.window, before.inverted) == (after.window, after.inverted)
        unknown_is_other = {"modality": before.facts.modality or "OT"} if before.facts.is_dicom else {}
        assert before.facts.model_copy(update=unknown_is_other) == after.facts
    assert NAME not in copy.data
    return copy


def written(dataset):
    dataset.save_as(file := BytesIO())
    return file.getvalue()


def segment(marker, content):
    return bytes([0xFF, marker]) + (len(content) + 2).to_bytes(2) + content


def test_pseudonyms_follow_the_key_and_the_identifier_however_it_is_spelt():
    other = Pseudonyms(b"another")
    assert PSEUDONYMS.patient("MRN-007") == PSEUDONYMS.patient("mrn 7") != other.patient("MRN-007")
    assert PSEUDONYMS.patient("7") not in (PSEUDONYMS.patient("8"), PSEUDONYMS.accession("7"))
    assert PSEUDONYMS.uid("1.2.3\0") == PSEUDONYMS.uid("1.2.3") != other.uid("1.2.3")
    assert uid.UID(PSEUDONYMS.uid("1.2.3")).is_valid
    assert PSEUDONYMS.patient(" ") == PSEUDONYMS.accession("") == PSEUDONYMS.uid("") == ""


def test_a_study_stays_together_under_pseudonyms_and_says_that_it_is_de_identified():
    tags = {"PatientID": "MRN-7", "AccessionNumber": "A12", "StudyInstanceUID": "1.2.3", "PatientSex": "F"}
    first, second = (copy_of(make_dicom(GREY, SeriesNumber=20240102, **tags)) for _ in range(2))
    header = dcmread(BytesIO(first.data))
    assert header.PatientID == first.patient == second.patient == PSEUDONYMS.patient("MRN-7")
    assert header.AccessionNumber == first.accession == PSEUDONYMS.accession("A12")
    assert header.StudyInstanceUID == first.study_uid == second.study_uid == PSEUDONYMS.uid("1.2.3")
    assert header.file_meta.MediaStorageSOPInstanceUID == first.instance_uid != second.instance_uid
    assert (header.PatientSex, header.SeriesNumber, header.PatientIdentityRemoved) == ("", 0, "YES")
    assert header.DeidentificationMethodCodeSequence[0].CodeValue == "113100"
    data = make_dicom(GREY, **tags)
    assert dcmread(BytesIO(deidentify(data, read_image(data), PSEUDONYMS, "given").data)).PatientID == "given"


def test_nothing_survives_in_any_text_date_or_uid_of_the_dictionary_at_any_depth():
    dataset, nested = dcmread(BytesIO(make_dicom(GREY))), make_item()
    for tag, (kind, *_) in DicomDictionary.items():
        if kind in SECRETS and 0x0008_0005 < tag < 0xFFFE_0000 and tag not in dataset:
            nested.add(DataElement(tag, kind, SECRETS[kind]))
    for holder in (nested, dataset):
        holder.private_block(0x0009, "MAKER", create=True).add_new(1, "LO", NAME.decode())
        holder.add_new(0x6000_3000, "OW", NAME)
        holder.add_new(0x5000_3000, "OW", NAME)
        holder.IconImageSequence = [make_item(PixelData=NAME, BitsAllocated=8)]
    dataset.update(nested)
    dataset.SharedFunctionalGroupsSequence = [make_item(FrameContentSequence=[nested])]
    dataset.SOPClassUID, dataset.Modality = SECRETS["UI"], NAME.decode()
    dataset.add_new("KVP", "LO", NAME.decode())
    dataset.update({"PatientWeight": "194703", "GPSLatitude": "194703"})
    dataset.preamble = NAME * 16
    dataset.file_meta.SourceApplicationEntityTitle = NAME.decode()
    dataset.PixelData += NAME
    copy = copy_of(written(dataset)).data
    assert b"194703" not in copy
    assert b"077Y" not in copy


@pytest.mark.parametrize("syntax", LOSSLESS_ENCODERS)
def test_every_encoding_keeps_its_pixels(syntax):
    for pixels in (SIGNED, GREY[:23, :39]):
        copy_of(encoded_dicom(pixels, syntax, RescaleSlope=2, RescaleIntercept=-1024, PatientName=NAME))


def test_an_overlay_in_unused_bits_is_erased_or_else_reported():
    marked = GREY.astype(np.uint16) | 0x8000
    assert dcmread(BytesIO(copy_of(make_dicom(marked, BitsStored=12)).data)).PixelData == (
        GREY.astype("<u2").tobytes()
    )
    compressed = dcmread(BytesIO(encoded_dicom(marked, uid.RLELossless, BitsStored=12)))
    compressed.add_new(0x6000_0100, "US", 16)
    assert "overlay" in copy_of(written(compressed)).burned_in


def test_comments_and_trailers_inside_compressed_pixels_are_removed():
    for syntax in (uid.JPEGLosslessSV1, uid.JPEGLSLossless):
        stream = bytes(LOSSLESS_ENCODERS[syntax](GREY))
        scan = stream.index(b"\xff\xda")
        named = stream[:scan] + segment(0xFE, NAME) + segment(0xE1, NAME) + stream[scan:] + NAME
        copy_of(make_dicom(GREY, syntax=syntax, streams=[named]))
    wrapped = bytes(imagecodecs.jpeg2k_encode(GREY, reversible=True, codecformat="jp2"))
    named = wrapped.replace(b"OpenJPEG", NAME).replace(b"jp2 jp2 ", NAME) + NAME
    assert named.count(NAME) > 1
    copy_of(make_dicom(GREY, syntax=uid.JPEG2000Lossless, streams=[named, named]))


@pytest.mark.parametrize("orientation", [1, 3, 6])
@pytest.mark.parametrize(
    ("file_format", "options"), [("PNG", {}), ("JPEG", {}), ("JPEG", {"progressive": True}), ("TIFF", {})]
)
def test_a_raster_loses_its_metadata_and_stays_upright(file_format, options, orientation):
    exif, text = Image.Exif(), PngInfo()
    exif.update({Tag.ImageDescription: NAME.decode(), Tag.Orientation: orientation})
    text.add_text("Patient", NAME.decode())
    for pixels in (GREY, COLOUR):
        named = make_raster(pixels, file_format, exif=exif, pnginfo=text, comment=NAME, xmp=NAME, **options)
        assert NAME in named
        assert not is_synthetic(copy_of(named + NAME).data)


def test_deep_inverted_and_paged_rasters_keep_their_look():
    for pixels in (SIGNED.astype(np.int32), SIGNED / np.float32(3), GREY.astype(np.uint16) // 2 * 2):
        copy_of(make_raster(pixels, "TIFF"))
    copy_of(make_raster(GREY.astype(np.uint16) * 16, "TIFF", tiffinfo={Tag.PhotometricInterpretation: 0}))
    copy_of(make_raster(GREY, "TIFF", save_all=True, append_images=[Image.fromarray(COLOUR)]))
    copy_of(make_raster(COLOUR, "JPEG", keep_rgb=True))
    assert copy_of(make_raster(COLOUR, "BMP")).suffix == ".png"


def test_a_synthetic_image_stays_marked():
    assert copy_of(drawn := synthetic_png(GREY)).data == drawn


@pytest.mark.parametrize(
    ("tags", "reason"),
    [
        ({"BurnedInAnnotation": "YES"}, "burned into"),
        ({"RecognizableVisualFeatures": "YES", "BurnedInAnnotation": "NO"}, "recognised"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "screen capture"),
        ({"ConversionType": "DF"}, "digitised film"),
        ({"Modality": "US"}, "ultrasound"),
        ({"ConversionType": "DF", "BurnedInAnnotation": "NO"}, ""),
        ({"ConversionType": "WSD", "Modality": "CR"}, ""),
    ],
)
def test_images_that_may_show_a_name_are_reported(tags, reason):
    given = copy_of(make_dicom(GREY, **tags)).burned_in
    assert reason in given if reason else given == ""


def test_a_damaged_header_is_refused_or_copied_and_never_quoted():
    data = make_dicom(
        GREY, PatientName=NAME, StudyDescription=NAME, KVP="120", ImageType=["ORIGINAL", "PRIMARY"]
    )
    random, copied = np.random.default_rng(0), 0
    for _ in range(150):
        damaged = bytearray(data)
        damaged[random.integers(132, len(data) - GREY.size)] = random.integers(256)
        try:
            copy_of(bytes(damaged))
            copied += 1
        except UnreadableImageError as error:
            assert NAME.decode() not in str(error)
    assert copied > 50


def errors_in(path):
    report = subprocess.run(["dciodvfy", path], capture_output=True, check=False).stderr
    return {line for line in report.splitlines() if line.startswith(b"Error")}


def test_public_files_read_the_same_and_are_no_less_valid(shared_data, tmp_path):
    # One of a series and of a large pair is enough.
    files = [path for path in shared_data.glob("formats/*/*") if not path.name.startswith(("z-1", "cr_ex"))]
    checked = 0
    for path in files:
        try:
            read_image(data := path.read_bytes())
        except UnreadableImageError:
            continue
        if (copy := copy_of(data)).suffix == ".dcm":
            (tmp_path / "copy.dcm").write_bytes(copy.data)
            assert errors_in(tmp_path / "copy.dcm") <= errors_in(path), path.name
            checked += 1
    assert checked > 30
