"""Images and label files as people have them."""

import io

import numpy as np
import pytest
from PIL import Image

import lanewise as lw
from lanewise.cli.images import read_image
from lanewise.cli.labels import COCO, known_labels, read_labels

NAMES = {0: "café", 1: "traffic light", 2: "no"}


def palette(**info):
    image = Image.new("P", (4, 2), 1)
    image.putpalette([0, 0, 0, 200, 60, 30])
    image.info |= info
    return image


@pytest.mark.parametrize(
    ("name", "image", "color"),
    [
        ("grey.png", Image.new("L", (4, 2), 90), (90, 90, 90)),
        ("bits.png", Image.new("1", (4, 2), 1), (255, 255, 255)),
        ("palette.GIF", palette(), (200, 60, 30)),
        ("clear.png", palette(transparency=1), (255, 255, 255)),
        ("alpha.png", Image.new("RGBA", (4, 2), (0, 100, 0, 51)), (204, 224, 204)),
        ("grey alpha.png", Image.new("LA", (4, 2), (90, 255)), (90, 90, 90)),
        ("deep.png", Image.new("I;16", (4, 2), 90 * 257), (90, 90, 90)),
        ("deep.pgm", Image.new("I;16", (4, 2), 90 * 257), (90, 90, 90)),
        ("float.tif", Image.new("F", (4, 2), 0.2), (51, 51, 51)),
        ("inks.JPG", Image.new("CMYK", (4, 2), (0, 255, 255, 0)), (255, 0, 0)),
    ],
)
def test_every_mode_becomes_the_colour_that_it_shows(tmp_path, name, image, color):
    image.save(tmp_path / name)
    pixels = read_image(tmp_path / name)
    assert (pixels.shape, pixels.dtype) == ((2, 4, 3), np.uint8) and (pixels == color).all()


def test_exif_rotation_is_applied(tmp_path):
    exif, stored = Image.Exif(), np.arange(24, dtype=np.uint8).reshape(2, 4, 3)
    exif[0x0112] = 6
    Image.fromarray(stored).save(tmp_path / "turned.png", exif=exif)
    np.testing.assert_array_equal(read_image(tmp_path / "turned.png"), np.rot90(stored, -1))


def encoded(image, kind):
    image.save(stream := io.BytesIO(), kind)
    return stream.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("empty.jpg", b"", "not an image"),
        ("phone.HEIC", b"\0\0\0\x18ftypheic", "convert it to JPEG"),
        ("cut.png", encoded(Image.effect_noise((64, 64), 50), "png")[:999], "truncated"),
        ("depth.tif", encoded(Image.new("F", (2, 2), 900), "tiff"), "not within 0 to 1"),
    ],
    ids=["empty", "heic", "cut", "float"],
)
def test_an_unreadable_image_is_named_with_the_cause(tmp_path, name, content, words):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(lw.InvalidRequest, match=f"{name}: .*{words}"):
        read_image(tmp_path / name)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252"])
@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.txt", "café\r\ntraffic light \r\nno\r\n\r\n"),
        ("a.names", "# mine\n\ncafé\n\ntraffic light\nno"),
        ("a.txt", "__background__\ncafé\ntraffic light\nno\n"),
        ("a.txt", "0 café\n1 traffic light\n2 no\n"),
        ("a.txt", "1: café\n2: traffic light\n3: no\n"),
        ("a.txt", "café, traffic light, no\n"),
        ("a.csv", 'id;name\n0;café\n1;"traffic light"\n2;no\n;\n'),
        ("a.csv", "Class name,ID,notes\ncafé,0,x\ntraffic light,1,\nno,2,y\n"),
        ("a.csv", "sep=,\nClasses of the door camera\n\nid,name\n0,café\n1,traffic light\n2,no\n"),
        ("a.json", '["café", "traffic light", "no"]'),
        ("a.JSON", '{"id2label": {"2": "no", "0": "café", "1": "traffic light"}}'),
        ("a.yaml", "nc: 3\nnames:\n  0: café\n  1: traffic light\n  2: no\n"),
    ],
)
def test_labels_load_as_editors_save_them(tmp_path, name, text, encoding):
    (tmp_path / name).write_bytes(text.encode(encoding))
    assert read_labels(tmp_path / name, 3) == NAMES


def test_an_empty_line_holds_a_place_if_the_count_says_so(tmp_path):
    (tmp_path / "a.txt").write_text("ant\n\nfly\n")
    assert read_labels(tmp_path / "a.txt", 3) == {0: "ant", 1: "", 2: "fly"}


def test_one_line_of_names_is_no_header(tmp_path):
    (tmp_path / "a.txt").write_text("id, name, photo\n")
    assert read_labels(tmp_path / "a.txt", 3) == {0: "id", 1: "name", 2: "photo"}


def test_names_that_start_with_numbers_stay_names(tmp_path):
    (tmp_path / "a.txt").write_text("20 km/h\n30 km/h\n50 km/h\n")
    assert read_labels(tmp_path / "a.txt", 3) == {0: "20 km/h", 1: "30 km/h", 2: "50 km/h"}


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("", "no names"),
        ("name\nant\nbee\nfly\n", "4 names, from 0: 'name' to 3: 'fly', but the model has 3 classes"),
        ("ant\nbee\n", "2 names"),
        ("0,ant\n0,bee\n1,fly\n", "occurs twice"),
        ("id,name\n0,ant\nfirst,bee\n", "the id of 'bee' must be a whole number, got 'first'"),
        ('["ant", 2]', "a list of names"),
        ('["ant",', "line 1"),
    ],
)
def test_labels_that_cannot_be_the_models_are_refused(tmp_path, text, words):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(lw.InvalidRequest, match=rf"a\.txt: .*{words}"):
        read_labels(tmp_path / "a.txt", 3)


def test_a_western_code_page_gets_a_warning_and_others_are_refused(tmp_path, capsys):
    (tmp_path / "a.txt").write_bytes("Käfer\nBiene\nFliege\n".encode("cp1252"))
    assert read_labels(tmp_path / "a.txt", 3)[0] == "Käfer" and "Windows-1252" in capsys.readouterr().err
    (tmp_path / "a.txt").write_bytes("猫\n犬\n鳥\n".encode("shift_jis"))
    with pytest.raises(lw.InvalidRequest, match="save the file as UTF-8"):
        read_labels(tmp_path / "a.txt", 3)


def test_coco_is_assumed_only_for_80_classes_that_have_no_names():
    assert known_labels("yolov8", 80, {}, None)[79] == "toothbrush" and len(COCO) == 80
    assert known_labels("yolov8", 3, {"names": "not a literal"}, None) == {}
    assert known_labels("yolov8", 80, {"names": str(["weed"] * 80)}, None)[79] == "weed"
