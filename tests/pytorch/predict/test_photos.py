import io
import random
import struct

import numpy as np
import pytest
from PIL import ExifTags, Image
from support.photos import photo

from nnspec import NnspecError
from nnspec.pytorch.predict.photos import photos_in, read_photo

GREYS = np.array([[0, 51, 255]], np.uint8)


@pytest.mark.parametrize("suffix", ["png", "tiff", "webp"])
@pytest.mark.parametrize(("orientation", "turns"), [(3, 2), (6, 1), (8, 3)])
def test_a_photo_is_turned_upright(tmp_path, suffix, orientation, turns):
    upright, exif = np.array(photo(6, 9)), Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    path = tmp_path / f"a.{suffix}"
    Image.fromarray(np.rot90(upright, turns)).save(path, exif=exif, lossless=True)
    assert np.array_equal(read_photo(path), upright)
    with Image.open(path) as opened:
        assert np.array_equal(read_photo(opened), upright)


@pytest.mark.parametrize(
    ("name", "picture"),
    [
        ("grey.png", Image.fromarray(GREYS)),
        ("palette.gif", Image.fromarray(GREYS).convert("P")),
        ("deep.png", Image.fromarray(GREYS.astype(np.uint16) * 257)),
        ("deep.pgm", Image.fromarray(GREYS.astype(np.int32) * 257)),
        ("deep.tiff", Image.fromarray((GREYS.astype(np.uint16) * 257).astype(">u2"))),
        ("float.tiff", Image.fromarray(GREYS / np.float32(255))),
        ("print.tiff", Image.fromarray(GREYS).convert("CMYK")),
        ("alpha.png", Image.fromarray(np.dstack([0 * GREYS] * 3 + [255 - GREYS]))),
        ("grey-alpha.png", Image.fromarray(np.dstack([0 * GREYS, 255 - GREYS]))),
    ],
)
def test_every_mode_is_read_as_it_looks(tmp_path, name, picture):
    picture.save(tmp_path / name)
    assert np.array_equal(read_photo(tmp_path / name), np.dstack([GREYS] * 3))


def test_a_palettes_transparent_colour_is_white(tmp_path):
    Image.fromarray(GREYS).convert("P").save(tmp_path / "a.png", transparency=0)
    assert np.array(read_photo(tmp_path / "a.png"))[0, :, 0].tolist() == [255, 51, 255]


@pytest.mark.parametrize(
    "array", [GREYS, GREYS[..., None], GREYS / 255, GREYS.astype(int), GREYS * np.uint16(257)]
)
def test_an_array_is_read_by_its_type(array):
    assert np.array_equal(read_photo(array), np.dstack([GREYS] * 3))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (np.zeros((3, 8, 8)), "height × width"),
        (np.zeros((0, 8, 3)), "height × width"),
        (np.full((8, 8), 255.0), "between 0 and 1"),
        (np.full((8, 8), np.nan), "between 0 and 1"),
        ([[1]], "not list"),
        ("missing.png", "No such file"),
        (__file__, "not an image"),
    ],
)
def test_what_is_not_a_photo_gets_one_message(source, message):
    with pytest.raises(NnspecError, match=message):
        read_photo(source)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("form", ["png", "jpeg", "gif", "webp", "tiff", "bmp"])
def test_a_truncated_file_is_refused(tmp_path, form):
    buffer, rng = io.BytesIO(), random.Random(0)
    photo(40, 40).save(buffer, form)
    for _ in range(15):
        (tmp_path / "a").write_bytes(buffer.getvalue()[: rng.randrange(buffer.tell() - 40)])
        with pytest.raises(NnspecError, match="cannot read"):
            read_photo(tmp_path / "a")


@pytest.mark.parametrize("white", [255, 65535, 2**31 - 1])
def test_32_bit_integers_are_read_by_the_depth_that_they_hold(tmp_path, white):
    Image.fromarray((GREYS / 255 * white).astype(np.int32)).save(tmp_path / "a.tiff")
    assert np.array_equal(read_photo(tmp_path / "a.tiff"), np.dstack([GREYS] * 3))


@pytest.mark.parametrize("brightest", [300, 100_000])
def test_32_bit_integers_of_no_usual_depth_are_not_read_as_black(brightest):
    with pytest.raises(NnspecError, match="suits neither"):
        read_photo(Image.fromarray(np.array([[0, brightest]], np.int32)))


SHORT, TEXT, BYTES = 3, 2, 7


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    ("tags", "turns"),
    [
        ([(274, SHORT, 1, b"\6"), (282, TEXT, 3, b"72")], 1),  # a resolution as text
        ([(274, SHORT, 1, b"\6"), (296, TEXT, 3, b"in")], 1),
        ([(274, TEXT, 2, b"6")], 1),
        ([(274, BYTES, 1, b"\6")], 1),
        ([(274, TEXT, 3, b"up")], 0),
    ],
)
def test_a_mistyped_exif_tag_does_no_harm(tmp_path, tags, turns):
    entries = b"".join(struct.pack("<HHI4s", *tag) for tag in tags)
    exif = b"Exif\0\0II*\0" + struct.pack("<IH", 8, len(tags)) + entries + bytes(4)
    upright = np.array(photo(6, 9))
    Image.fromarray(np.rot90(upright, turns)).save(tmp_path / "a.png", exif=exif)
    assert np.array_equal(read_photo(tmp_path / "a.png"), upright)


def test_a_folders_photos_are_known_by_content_and_the_rest_are_named(tmp_path, caplog):
    for name in ("a.jpg", "b.jfif", "c", ".hidden.jpg"):
        photo(8, 8).save(tmp_path / name, "jpeg")
    (tmp_path / "d.heic").write_bytes(b"\0\0\0\x18ftypheic")
    (tmp_path / "e.txt").write_text("labels")
    assert [path.name for path in photos_in(tmp_path)] == ["a.jpg", "b.jfif", "c"]
    assert caplog.messages == ["passed over 2 files in no known photo format: d.heic, e.txt"]
