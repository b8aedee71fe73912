"""Each tensor is made as people make theirs, with OpenCV, Pillow and NumPy."""

import pickle

import cv2
import numpy as np
import pytest
import skimage.data
from PIL import Image

import lanewise as lw
from tests.test_docs import ROOT, blocks_of

PHOTO = skimage.data.chelsea()
SMALL_YOLO = "yolov8 --set width=128 --set height=128"
MEAN, STD = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def boxed(size=(128, 85), top=21, pad=114, interpolation=cv2.INTER_LINEAR, photo=PHOTO, height=128):
    canvas = np.full((height, size[0], 3), pad, photo.dtype)
    canvas[top : top + size[1]] = cv2.resize(photo, size, interpolation=interpolation)
    return canvas


def pil_boxed(resample):
    return boxed(photo=np.asarray(Image.fromarray(PHOTO).resize((128, 85), resample)))


def cropped(side=256, resample=Image.BILINEAR):
    width = side * 451 // 300
    left, top = round((width - 224) / 2), round((side - 224) / 2)
    return np.asarray(Image.fromarray(PHOTO).resize((width, side), resample))[top : top + 224, left : left + 224]


def nchw(values):
    return values.transpose(2, 0, 1)[None].astype(np.float32)


@pytest.fixture
def diff(lanewise):
    Image.fromarray(PHOTO).save("cat.png", compress_level=0)

    def run(tensor, preset=SMALL_YOLO, image="cat.png"):
        np.save("mine.npy", tensor)
        return lanewise(f"diff {image} mine.npy --preset {preset}")

    return run


def topics(result):
    return {line.split()[0] for line in result.out.splitlines() if line.startswith("  ") and "--set" not in line}


# The tensor, the topics, and words of the explanation.
YOLO_MISTAKES = {
    "bgr": (lambda: nchw(boxed()[..., ::-1] / 255), "channels", "swapped: yours is BGR"),
    "no /255": (lambda: nchw(boxed()), "scale", "the /255 is missing"),
    "/255 twice": (lambda: nchw(boxed() / 255 / 255), "scale", "divides by 255 twice"),
    "imagenet": (lambda: nchw((boxed() / 255 - MEAN) / STD), "mean/std", "ImageNet's"),
    "-1..1": (lambda: nchw(boxed() / 127.5 - 1), "mean/std", "mean 0.5 and std 0.5"),
    "own mean": (lambda: nchw((boxed() / 255 - [0.3, 0.4, 0.2]) / 0.7), "mean/std", "(0.3, 0.4, 0.2) and std 0.7"),
    "nearest": (lambda: nchw(boxed(interpolation=cv2.INTER_NEAREST) / 255), "filter", "yours uses OpenCV's INTER_NEAR"),
    "pillow": (lambda: nchw(pil_boxed(Image.BICUBIC) / 255), "filter", "yours uses Pillow's antialiased BICUBIC"),
    "black": (lambda: nchw(boxed(pad=0) / 255), "padding", "yours pads with 0, and the preset pads with 114"),
    "late pad": (lambda: nchw(np.where(boxed(pad=255) == 255, 114, boxed() / 255)), "padding", "114 after normalising"),
    "top left": (lambda: nchw(boxed(top=0) / 255), "alignment", "at the top left"),
    "stretch": (lambda: nchw(cv2.resize(PHOTO, (128, 128)) / 255), "fit", "yours is stretched"),
    "ceil": (lambda: nchw(boxed((128, 86)) / 255), "rounding", "up, to 128x86"),
    "size": (lambda: nchw(boxed(top=5, height=96) / 255), "size", "yours is 128x96"),
    "nhwc": (lambda: boxed()[None] / np.float32(255), "layout", "yours is nhwc"),
    "plain": (lambda: boxed(), "batch layout dtype scale", "yours is uint8"),
    "float64": (lambda: boxed().transpose(2, 0, 1)[None] / 255, "dtype", "float64"),
    "everything": (
        lambda: (boxed(top=0, pad=0, interpolation=cv2.INTER_NEAREST)[None, ..., ::-1] - MEAN) / STD,
        "layout channels scale mean/std alignment padding filter",
        "ImageNet's",
    ),
}
CLASSIFIER_MISTAKES = {
    "no mean": (lambda: nchw(cropped() / 255), "mean/std", "yours applies no mean or std"),
    "late flip": (lambda: nchw(((cropped() / 255 - MEAN) / STD)[..., ::-1]), "channels mean/std", "opposite channel"),
    "232": (lambda: nchw((cropped(232) / 255 - MEAN) / STD), "zoom", "short side to 232"),
    "224": (lambda: nchw((cropped(224, Image.BICUBIC) / 255 - MEAN) / STD), "zoom filter", "short side to 224"),
    "squashed": (lambda: nchw((cv2.resize(PHOTO, (224, 224)) / 255 - MEAN) / STD), "fit filter", "stretched"),
}


@pytest.mark.sampled(8)
@pytest.mark.parametrize(
    ("preset", "make", "wanted", "words"),
    [pytest.param(SMALL_YOLO, *case, id=name) for name, case in YOLO_MISTAKES.items()]
    + [pytest.param("imagenet", *case, id=name) for name, case in CLASSIFIER_MISTAKES.items()],
)
def test_each_mistake_is_named_and_its_options_remove_it(diff, preset, make, wanted, words):
    result = diff(make(), preset)
    assert (result.code, topics(result)) == (1, set(wanted.split())), result.out
    assert words in result.out
    if options := result.out.partition("  --set ")[2]:
        base = SMALL_YOLO.replace("--set height=128", "") if "height" in options else preset
        assert topics(diff(make(), f"{base} --set {options}")) <= {"batch"}
    else:
        assert wanted == "dtype"


@pytest.mark.sampled(4)
@pytest.mark.parametrize(
    ("make", "wanted", "words"),
    [
        (lambda: (boxed() / np.float32(255)).reshape(1, 3, 128, 128), "axes", "reshaped"),
        (lambda: nchw(boxed().swapaxes(0, 1) / 255), "axes", "rows and columns are swapped"),
        (lambda: nchw(boxed() / 255)[..., ::-1], "axes", "mirrored"),
        (lambda: nchw(boxed(top=22) / 255), "position", "an odd margin is split the other way"),
        (lambda: nchw(boxed(top=43) / 255), "position", "top 43, bottom 0"),
        (lambda: nchw(boxed(photo=PHOTO / 255, pad=114 / 255)), "pixels", "in floating point"),
        (lambda: nchw(pil_boxed(Image.HAMMING) / 255), "filter pixels", "Hamming"),
        (lambda: nchw(boxed() // 255), "values", "divided or stored as integers"),
        (lambda: nchw(boxed() * np.nan), "values", "NaN"),
        (lambda: nchw(cv2.resize(skimage.data.astronaut(), (128, 128)) / 255), "image", "Is it from this image"),
    ],
)
def test_mistakes_that_no_keyword_can_copy(diff, make, wanted, words):
    result = diff(make())
    assert (result.code, topics(result)) == (1, set(wanted.split())), result.out
    assert words in result.out
    assert ("--set" in result.out) == ("filter" in wanted), "only the nearest filter may be offered"


def test_a_crop_of_a_stretched_square_is_named(diff):
    square = np.asarray(Image.fromarray(PHOTO).resize((256, 256), Image.BILINEAR))
    result = diff(nchw((square[16:240, 16:240] / 255 - MEAN) / STD), "imagenet")
    assert topics(result) == {"fit"} and "stretched to 256x256 and then cropped" in result.out


def test_a_right_tensor_matches_in_every_kind_of_file(diff, lanewise):
    tensor = nchw(boxed() / 255)
    assert diff(tensor)[:2] == (0, "mine.npy matches the preset yolov8, up to float rounding.\n")
    np.savez("mine.npz", tensor)
    np.ascontiguousarray(tensor).tofile("mine.bin")
    for file in ("mine.npz", "mine.bin"):
        assert lanewise(f"diff cat.png {file} --json -p {SMALL_YOLO}").lines[0]["matches"]


def test_one_wrong_pixel_is_not_a_match(diff):
    tensor = nchw(boxed() / 255)
    tensor[0, 1, 3, 3] += 1 / 255
    assert diff(tensor).code == 1


def test_an_ignored_exif_rotation_is_named(diff):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(PHOTO).save("turned.png", exif=exif, compress_level=0)
    assert "ignores the EXIF rotation" in diff(nchw(boxed() / 255), image="turned.png").out


def test_json_gives_the_keywords_and_what_they_leave(diff, lanewise):
    diff(nchw(boxed(pad=0)[..., ::-1]))
    (report,) = lanewise(f"diff cat.png mine.npy --json -p {SMALL_YOLO}").lines
    assert (report["matches"], report["changes"], report["remaining"]) == (
        False,
        {"color": "bgr", "scale": 1, "pad": 0},
        0,
    )


@pytest.mark.parametrize(
    ("tensor", "words"),
    [
        (np.zeros((1, 1000)[1:]), "is not an image"),
        (np.zeros((1, 5, 8, 8)), "is not an image"),
        (np.zeros((0, 3, 8, 8)), "is not an image"),
        (np.array([{}]), "does not hold one NumPy array"),
        (np.array(["text"]), "not numbers"),
    ],
)
def test_other_files_are_refused(diff, tensor, words):
    result = diff(tensor)
    assert result.code == 1 and words in result.err


def test_the_manuals_example_prints_what_the_manual_shows(lanewise, capsys):
    blocks = [block.body for block in blocks_of((ROOT / "docs/diff.md").read_text(encoding="utf-8"))]
    names = {}
    number = next(number for number, body in enumerate(blocks) if body.startswith("$ lanewise diff"))
    for body in blocks[:number]:
        if body.startswith(("import", "cv2")):
            exec(body, names)
    capsys.readouterr()
    line, _, shown = blocks[number].removeprefix("$ lanewise ").partition("\n")
    assert lanewise(line)[:2] == (1, shown)


def test_the_function_takes_arrays_and_gives_the_commands_report(diff, lanewise):
    tensor, preset = nchw(boxed(pad=0)[..., ::-1]), lw.preset("yolov8", source="nv12", width=128, height=128)
    printed = diff(tensor).out.replace("mine.npy", "the tensor")
    for image in (PHOTO, Image.fromarray(PHOTO), "cat.png"):
        report = pickle.loads(pickle.dumps(lw.diff(image, tensor, preset)))
        assert f"{report}\n" == printed
    assert (report.matches, report.changes, report.remaining) == (False, {"color": "bgr", "scale": 1, "pad": 0}, 0)
    assert lw.diff(PHOTO, tensor, preset.pre.replace(**report.changes)).matches
    with pytest.raises(lw.InvalidRequest, match=r"lw\.preset"):
        lw.diff(PHOTO, tensor, "yolov8")


def test_padding_after_normalising_is_compared_in_the_tensors_units():
    settings = {"source": "rgb", "width": 128, "height": 128, "fit": "letterbox", "mean": 100.5}
    pre, late = lw.Preprocess(**settings, pad_value=0), nchw(boxed() - 100.5)
    late[..., :21, :] = late[..., 106:, :] = 0
    assert lw.diff(PHOTO, late, pre).matches
    assert lw.diff(PHOTO, late[:, ::-1], pre).changes == {"color": "bgr"}
    assert lw.diff(PHOTO, late, lw.Preprocess(**settings)).changes == {"pad_value": 0}
    for level in (0, 114):
        report = lw.diff(PHOTO, nchw(boxed(pad=level) - 100.5), pre)
        assert (report.changes["pad_value"], report.changes.get("pad", 0), report.remaining) == (None, level, 0)


def test_the_formula_for_grey_is_named():
    pre = lw.Preprocess(source="rgb", color="gray", width=128, height=128)
    by_mean = cv2.resize(PHOTO.mean(-1).round().astype(np.uint8), (128, 128))[None, None].astype(np.float32)
    assert lw.diff(PHOTO, by_mean, pre).changes == {"gray_weights": "mean"}
    assert lw.diff(PHOTO, pre(PHOTO)[0], pre.replace(gray_weights="mean")).changes == {"gray_weights": "bt601"}


def test_a_familys_own_rounding_is_named():
    pre = lw.Preprocess(source="rgb", width=128, height=128, fit="letterbox", pad=114, size_rounding="insightface")
    assert "by InsightFace's rule" in str(lw.diff(PHOTO, nchw(boxed((128, 86))), pre))


@pytest.mark.parametrize(
    ("preset", "mine"),
    [("linear", "torch_bicubic"), ("pil_bicubic", "torch_bicubic"), ("torch_bilinear", "pil_bilinear")],
)
def test_pytorchs_filters_are_told_from_pillows(preset, mine):
    pre = lw.Preprocess(source="rgb", width=224, height=224, resize=preset, scale=1 / 255)
    report = lw.diff(PHOTO, pre.replace(resize=mine)(PHOTO)[0], pre)
    assert (report.changes, report.remaining) == ({"resize": mine}, 0)
