"""Label files as people have them."""

import numpy as np
import pytest

import lanewise as lw
from lanewise.models.labels import COCO, COCO_CATEGORY_IDS, labels_from, labels_in_text, read_labels

NAMES = {0: "café", 1: "traffic light", 2: "no"}
LABEL_MAP = """# A comment {
item {
  name: "/m/01"
  id: 1
  display_name: "caf\\303\\251"
  keypoints { id: 0 label: 'nose' }
}
item { id: 2 name: 'traffic light' }
item {
  name: 'no', id: 3
}
"""

CLEAR = [
    ("a.txt", "# A long notice  \r\n" * 40 + "café\ntraffic light\nno"),
    ("a.txt", "café\r\ntraffic light \r\nno\r\n\r\n"),
    ("a.txt", "0 café\n1 traffic light\n2 no\n"),
    ("a.txt", "id name\n0 café\n1 traffic light\n2 no\n"),
    ("a.txt", "0 - café\n1 - traffic light\n2 - no\n"),
    ("a.txt", "0-café\n1-traffic light\n2-no\n"),
    ("a.txt", "0 \u2013 café\n1 \u2013 traffic light\n2 \u2013 no\n"),
    ("a.txt", "0 café  # new\n1 traffic light\n2 no\n"),
    ("a.txt", "0. café\n1. traffic light\n2. no\n"),
    ("a.txt", "0: 'café',\n1: 'traffic light',\n2: 'no'\n"),
    ("a.txt", "no: 2\ncafé: 0\ntraffic light: 1\n"),
    ("a.txt", "café, traffic light, no\n"),
    ("a.txt", "café;traffic light;no;\n"),
    ("a.txt", "0: café, 1: traffic light, 2: no\n"),
    ("a.txt", "n01440764 café\nn01443537 traffic light\nn01484850 no\n"),
    ("a.txt", "{0: 'café',\n 1: 'traffic light',\n 2: \"no\"}"),
    ("a.txt", "- café\n- traffic light\n- no\n"),
    ("a.txt", "nc: 3\nnames: [café, traffic light, no]\n"),
    ("a.csv", "café,\ntraffic light,\nno,\n,\n"),
    ("a.csv", 'sep=;\n0;café\n1;"traffic\nlight"\n2;no\n'),
    ("a.csv", "no,2\ncafé,0\ntraffic light,1\n"),
    ("a.csv", "0,café,red\n1,traffic light,red\n2,no,red\n"),
    ("a.csv", "#\n0;#ff0000;café;17\n1;#00ff00;traffic light;250\n2;#0000ff;no;3\n"),
    ("a.tsv", "café\t0\ntraffic light\t1\nno\t2\n"),
    ("a.csv", 'id;name\n0;café\n1;"traffic light"\n2;no\n;\n'),
    ("a.csv", "Class name,ID,notes\ncafé,0,x\ntraffic light,1,\nno,2,y\n"),
    ("a.csv", "sep=,\nClasses of the door camera\n\nid,name\n0,café\n1,traffic light\n2,no\n"),
    ("a.csv", ",name\n0,café\n1,traffic light\n2,no\n"),
    ("a.csv", ",0\n0,café\n1,traffic light\n2,no\n"),
    ("a.csv", ",name,id\n0,no,2\n1,café,0\n2,traffic light,1\n"),
    ("a.csv", "colour,name,id\n#ff0000,café,0\n#00ff00,traffic light,1\n#0000ff,no,2\n"),
    ("a.csv", "id,name\n0.0,café\n1.0,traffic light\n2.0,no\n"),
    ("a.csv", "label,name\n2,no\n0,café\n1,traffic light\n"),
    ("a.csv", "name,colour\ncafé,red\ntraffic light,green\nno,blue\n"),
    ("a.json", '["café", "traffic light", "no"]'),
    ("a.JSON", '{"id2label": {"2": "no", "0": "café", "1": "traffic light"}}'),
    ("a.json", '{"no": 2, "café": 0, "traffic light": 1}'),
    ("a.json", '{"0": ["n01440764", "café"], "1": ["n01443537", "traffic light"], "2": ["n01484850", "no"]}'),
    ("a.yaml", "path: ../data\nnc: 3\nnames:\n  0: café\n  1: traffic light\n  2: no\n"),
]
DECIDED_BY_THE_COUNT = [
    ("a.names", "# mine\n\ncafé\n\ntraffic light\nno", "empty line after 'café'"),
    ("a.txt", "__background__\ncafé\ntraffic light\nno\n", "'café' could be class 0 or 1"),
    ("a.txt", "???\ncafé\ntraffic light\nno\n", "'café' could be class 0 or 1"),
    ("a.txt", "1: café\n2: traffic light\n3: no\n", "ids start at 1"),
    ("a.txt", "1 café\n2 traffic light\n3 no\n", "ids start at 1"),
    ("a.csv", "Class name\ncafé\ntraffic light\nno\n", "could be a header"),
    ("a.csv", "0\ncafé\ntraffic light\nno\n", "could be a header"),
    ("a.pbtxt", LABEL_MAP, "ids start at 1"),
    (
        "a.json",
        '{"categories": [{"id": 1, "name": "café"}, {"id": 4, "name": "traffic light"}, {"id": 9, "name": "no"}]}',
        "ids start at 1",
    ),
]


@pytest.fixture
def read(tmp_path):
    def read(text, classes, name="a.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_labels(tmp_path / name, classes)

    return read


@pytest.mark.parametrize(("name", "text"), CLEAR)
def test_clear_files_need_no_count(read, name, text):
    for encoding in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-32"):
        assert read(text, 3, name, encoding) == read(text, None, name, encoding) == NAMES
    assert labels_in_text(text, 3) == NAMES


@pytest.mark.parametrize(("name", "text", "words"), DECIDED_BY_THE_COUNT)
def test_what_only_the_count_decides_is_refused_without_one(read, name, text, words):
    assert read(text, 3, name) == NAMES
    with pytest.raises(lw.InvalidRequest, match=f"{name}: .*{words}.*; "):
        read(text, None, name)


@pytest.mark.parametrize(
    "names",
    [
        ["20 km/h", "30 km/h", "50 km/h"],
        ["1 kg", "2 kg", "3 kg"],
        ["1 star", "2 stars", "3 stars", "unrated"],
        ["1 cent", "2 cents", "5 cents", "1 euro", "2 euros"],
        ["2-wheeler", "3-wheeler", "4-wheeler"],
        ["0-2", "4-6", "60+"],
        ["0.5 l", "1.5 l", "3d printer"],
        ["0", "1", "2"],
        ["thing 0", "thing 1", "thing 2"],
        ["Boeing 737", "Airbus 320"],
        ["tench, Tinca tinca", "kite", "hen, biddy, chicken"],
        ["unused", "person", "???", "car"],
        ["sign: stop", "sign: yield", "<18"],
    ],
)
@pytest.mark.parametrize("form", ["{name}\n", "{k}: {name}\n", "{k},{name}\n", "{k}\t{name}\n"])
def test_names_stay_as_written(read, names, form):
    text = "".join(form.format(k=k, name=name) for k, name in enumerate(names))
    assert read(text, len(names)) == read(text, None) == dict(enumerate(names))


def test_the_count_can_show_that_an_odd_line_is_a_class(read):
    assert read("ant\n\nfly\n", 3) == {0: "ant", 1: "", 2: "fly"}
    assert read("name\nbirthday\nphoto\n", 3)[0] == "name"
    assert read("id, name, photo\n", 3) == {0: "id", 1: "name", 2: "photo"}
    assert read("background\nant\nfly\n", 3)[1] == "ant"
    assert read("7 up\n5 alive\n", 2) == {0: "7 up", 1: "5 alive"}
    assert read("2 car\n5 bus\n", 80) == {2: "car", 5: "bus"}
    assert read("tench, Tinca tinca\n", 1) == {0: "tench, Tinca tinca"}


@pytest.mark.parametrize(
    ("text", "classes", "words"),
    [
        ("", 3, "no names"),
        ("id,name\n0,\n1,\n", 2, "no names"),
        ("cow\nant\nbee\nfly\n", 3, "4 names, from 0: 'cow' to 3: 'fly', but the model has 3 classes"),
        ("ant\nbee\n", 3, "2 names"),
        ("0 ant\n1 bee\n7 fly\n", 3, "to 7: 'fly'"),
        ("0,ant\n0,bee\n1,fly\n", 3, "id 0 occurs twice"),
        ("id,name\n0,ant\nfirst,bee\n", 3, "the id of 'bee' must be a whole number, got 'first'"),
        ("id,name\n0,ant\n1,bee, wild\n2,fly\n", 3, "more cells than the header"),
        ("0 ant\n1 bee\nfly\n", 3, "'fly' has no id"),
        ("2 car\n5 bus\n", None, "an id or part of the name"),
        ("bee 1\nant 0\nfly 2\n", 3, "an id or part of the name"),
        ("1 kg\n2 kg\n3 lb\n4 lb\n", 4, "an id or part of the name"),
        ("0,ant,red\n1,bee,green\n2,fly,blue\n", 3, "which column has the names"),
        ("0,2,ant\n1,0,bee\n2,1,fly\n", 3, "which column has the ids"),
        ("ant,red\nbee,green\nfly,blue\n", 3, "which column has the ids"),
        ("ant,17\nbee,250\n", None, "which column has the ids"),
        ("name,code\nant,2\nbee,0\nfly,1\n", 3, "none is called id"),
        ("0 ant 255 0 0\n1 bee 0 255 0\n", 2, "more than a name"),
        ("<labels>\n<label>ant</label>\n</labels>\n", 3, "more than a name"),
        ("classes = 80\nnames = coco.names\n", None, "more than a name"),
        ('CLASSES = ("ant", "bee")\n', None, "more than a name"),
        ("entry {\n name: 'ant'\n}\n", None, "more than a name"),
        ("item {\n id: 1\n name: 'ant'\n", 1, "braces do not match"),
        ("PK\3\4\0\0\0", None, "not text"),
        ('["ant", 2]', 2, "a list of names"),
        ('["ant",', 3, "line 1"),
    ],
)
def test_labels_that_are_unclear_or_cannot_be_the_models_are_refused(read, text, classes, words):
    with pytest.raises(lw.InvalidRequest, match=rf"a\.txt: .*{words}"):
        read(text, classes)


@pytest.mark.parametrize(("text", "encoding"), [("Käfer\nBiene\n", "cp1252"), ("猫\n犬\n", "shift_jis")])
def test_code_pages_are_not_guessed(read, text, encoding):
    with pytest.raises(lw.InvalidRequest, match="save it as UTF-8"):
        read(text, 2, encoding=encoding)


def test_names_that_are_already_parsed():
    names = list(NAMES.values())
    for data in (names, tuple(names), np.array(names), NAMES, {"names": names}, {str(k): NAMES[k] for k in NAMES}):
        assert labels_from(data, 3) == labels_from(data, None) == NAMES
    assert labels_from({"id2label": {"0": "N/A", "1": "person"}}, None) == {0: "N/A", 1: "person"}
    assert labels_from({"labels": 1, "boxes": 0}, 2) == {0: "boxes", 1: "labels"}
    for data in ("cat", None, [], {-1: "cat"}, {True: "cat"}, {"0": "cat", 0: "dog"}, [{"name": "cat"}]):
        with pytest.raises(lw.InvalidRequest):
            labels_from(data, None)


def test_cocos_category_ids_go_with_its_names():
    ids = dict(zip(COCO, COCO_CATEGORY_IDS, strict=True))
    expected = {"person": 1, "stop sign": 13, "backpack": 27, "handbag": 31, "wine glass": 46, "dining table": 67}
    expected |= {"toilet": 70, "tv": 72, "book": 84, "toothbrush": 90}
    assert len(ids) == 80 and ids.items() >= expected.items()
