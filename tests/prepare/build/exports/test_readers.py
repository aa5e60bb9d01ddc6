"""Each tool's export, as the rows that it is read as."""

# ruff: noqa: E501

import io
import json
import zipfile
from datetime import time

import openpyxl
import pytest

from pipemode.errors import ConfigError
from pipemode.listings.text import TextFile
from pipemode.prepare.build.labels.tables.annotations import Export
from pipemode.prepare.build.labels.tables.header import Hints
from pipemode.prepare.build.labels.tables.table import read_table
from pipemode.storage.locations import locate


@pytest.fixture
def opened(tmp_path):
    def run(content, name="labels"):
        content = content if isinstance(content, str | bytes) else json.dumps(content)
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        hints = Hints(lambda name: name == "file", lambda cell: False)
        return read_table(TextFile(locate(str(tmp_path / name))), hints)

    return run


@pytest.fixture
def read(opened):
    """Gives (recording, start, stop, *values) for the rows that have the columns."""

    def run(content, *columns, name="labels"):
        export = opened(content, name)
        columns = columns or export.labels
        assert columns and set(columns) <= set(export.columns)
        rows = (row for row in export.rows if columns[0] in row.values)
        return [(*row[:3], *(row.values[column] for column in columns)) for row in rows]

    return run


def workbook(*sheets):
    book, data = openpyxl.Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(data)
    return data.getvalue()


AGGREGATED = """\
Observation id,Source,Time offset (s),Subject,Behavior,Behavior type,Start (s),Stop (s),Media file name
one,player #1:a.mp4;b.mp4|player #2:side.mp4,10.0,Ann,walk,STATE,10.500,13.000,a.mp4
one,player #1:a.mp4;b.mp4|player #2:side.mp4,10.0,Bo,jump,POINT,12.500,12.500,b.mp4
two,player #1:c.mp4,0.0,Ann,007,STATE,0.000,1.000,c.mp4
"""
EVENTS = [
    (("a.mp4", "b.mp4"), 0.5, 3, "walk"),
    (("a.mp4", "b.mp4"), 2.5, 2.5, "jump"),
    ("c.mp4", 0, 1, "007"),
]


@pytest.mark.parametrize(
    "saved",
    [
        AGGREGATED,
        AGGREGATED.replace(",", "\t").replace("\n", "\r\n").encode("utf-16"),
        "Mice\n\n" + AGGREGATED.replace(",", "\t").replace(".5", ",5"),
        AGGREGATED + AGGREGATED.partition("\n")[0],
        workbook([line.split(",") for line in AGGREGATED.splitlines()]),
    ],
    ids=["CSV", "Unicode text", "decimal commas", "header again", "workbook"],
)
def test_boris_times_run_on_through_the_first_player_less_the_offset(read, saved):
    assert read(saved) == EVENTS


def test_each_of_boris_subjects_is_a_column(read):
    assert read(AGGREGATED, "Bo") == EVENTS[1:2]


def test_old_boris_names_one_file_of_an_observation_in_each_row(read):
    text = (
        "Observation id,Media file,Subject,Behavior,Behavior type,Start (s),Stop (s)\n"
        "one,b.mp4,,dig,POINT,3.000,NA\none,a.mp4,,walk,STATE,0.000,1.000\n"
    )
    assert read(text) == [(("a.mp4", "b.mp4"), 3, 3, "dig"), (("a.mp4", "b.mp4"), 0, 1, "walk")]


TABULAR = """\
Observation id,one
Player #1,a.mp4
Player #1,b.mp4
Player #2,side.mp4
Time offset (s),1.0

Time,Media file path,Subject,Behavior,Behavioral category,Modifier 1,Status
1.0,a.mp4,Ann,walk,,,START
1.5,a.mp4,Bo,walk,,,START
2.0,a.mp4,Bo,walk,,,STOP
2.5,a.mp4,Ann,walk,,,STOP
"""


def test_boris_pairs_each_subjects_starts_and_stops(read):
    files = ("a.mp4", "b.mp4")
    assert read(TABULAR) == [(files, 0.5, 1, "walk"), (files, 0, 1.5, "walk")]


def eaf(tiers, origin=0):
    slots = ['TIME_VALUE="0"', "", 'TIME_VALUE="1000"']
    return (
        '<ANNOTATION_DOCUMENT><HEADER><MEDIA_DESCRIPTOR MEDIA_URL="file:///a.wav"/>'
        f'<MEDIA_DESCRIPTOR MEDIA_URL="file:///a.mp4" TIME_ORIGIN="{origin}"/></HEADER>'
        + "".join(f'<TIME_SLOT TIME_SLOT_ID="t{n}" {slot}/>' for n, slot in enumerate(slots))
        + "".join(f'<TIER TIER_ID="{name}">{tier}</TIER>' for name, tier in tiers.items())
        + "</ANNOTATION_DOCUMENT>"
    )


def note(value, *links):
    kind, where = "REF", f'ANNOTATION_REF="{links[0]}"'
    if links[1:]:
        kind, where = "ALIGNABLE", f'TIME_SLOT_REF1="t{links[0]}" TIME_SLOT_REF2="t{links[1]}"'
    return (
        f'<ANNOTATION><{kind}_ANNOTATION ANNOTATION_ID="{value}" {where}>'
        f"<ANNOTATION_VALUE>{value}</ANNOTATION_VALUE></{kind}_ANNOTATION></ANNOTATION>"
    )


def test_elan_tiers_take_times_from_their_parents(read, opened):
    tiers = {
        "part": note("x", "lift") + note("y", "lift"),
        "action": note("walk", 0, 2),
        "phase": note("lift", 0, 1) + note("drop", 1, 2),
    }
    text, video = eaf(tiers, origin=2000), "file:///a.mp4"
    assert read(text, "action") == [(video, 2, 3, "walk")]
    assert read(text, "phase") == [(video, 2, 2.5, "lift"), (video, 2.5, 3, "drop")]
    assert read(text, "part") == [(video, 2, 2.25, "x"), (video, 2.25, 2.5, "y")]
    assert not opened(text).labels


def test_an_empty_tier_is_no_choice(read):
    assert read(eaf({"default": "", "action": note("walk", 0, 2)}))[0][3] == "walk"


MEDIA = '"#file:///D:/my study/a.mp4 -- offset: 0, duration: 00:00:05.000 / 5.000 / 5000"\n\n'


@pytest.mark.parametrize(
    ("text", "video"),
    [
        ("action\t\t00:00:00.500\t0.5\t00:00:02.000\t2.0\t00:00:01.500\t1.5\twalk\n", None),
        ("Mice\naction\tAnn\t500\t2000\t1500\twalk\ta.eaf\tD:/a.eaf\n", "a"),
        (MEDIA + "action\t\t0.5\t2.0\t1.5\twalk\n", "///D:/my study/a.mp4"),
        (
            "Begin Time - msec,End Time - msec,action,File,File Path\n500,2.000,walk,a.eaf,/a.eaf",
            "a",
        ),
        (
            MEDIA + "Begin Time - PAL\tBegin Time - ss.msec\tEnd Time - ss.msec\taction\n"
            "00:00:00:12\t0.5\t2.0\twalk\n",
            "///D:/my study/a.mp4",
        ),
    ],
)
def test_elan_text(read, text, video):
    assert read(text) == [(video, 0.5, 2, "walk")]


def track(label, frames, task=""):
    boxes = (
        f'<box frame="{at}" outside="{int(at == frames[-1])}" xtl="{at}" ytl="1.5" xbr="9" ybr="9"/>'
        for at in frames
    )
    return f'<track label="{label}" {task}>{"".join(boxes)}</track>'


def test_a_cvat_project_numbers_frames_on_through_its_tasks(read):
    task = "<task><id>{}</id><size>{}</size><stop_frame>{}</stop_frame>{}</task>"
    tasks = task.format(7, 10, 9, "<source>a.mp4</source>") + task.format(
        8, 3, 4, "<source>b.mp4</source><frame_filter>step=2</frame_filter>"
    )
    text = (
        f"<annotations><meta><project><tasks>{tasks}</tasks></project></meta>"
        + track("cat", [3, 4], 'task_id="7"')
        + track("dog", [12, 14, 16], 'task_id="8"')
        + "</annotations>"
    )
    assert read(text) == [("a.mp4", 3, 4, "cat"), ("b.mp4", 2, 4, "dog"), ("b.mp4", 4, 5, "dog")]
    assert read(text, "cat box") == [("a.mp4", 3, 4, [3, 1.5, 9, 9])]


def timeline(label, start, end):
    return {"ranges": [{"start": start, "end": end}], "timelinelabels": [label]}


def task(data, *annotations):
    done = [
        {"result": [{"from_name": "action", "value": value}, {"type": "relation"}], **marks}
        for value, marks in annotations
    ]
    return {"data": data, "annotations": done}


def test_label_studio_leaves_out_cancelled_work_and_prefers_ground_truth(read):
    walk, dig = timeline("walk", 1, 5), timeline("dig", 3, 3)
    tasks = [
        task({"video": "/data/upload/1/unseen.mp4"}),
        task(
            {"video": "/data/local-files/?d=x/a%20b.mp4"}, (walk, {}), (dig, {"was_cancelled": 1})
        ),
        task({"clip": "s3://bucket/c.mp4?key=1"}, (walk, {}), (dig, {"ground_truth": True})),
    ]
    assert read(tasks) == [("x/a b.mp4", 0, 5, "walk"), ("/c.mp4", 2, 3, "dig")]


def test_label_studio_in_seconds(opened, read):
    tasks = [
        {"video": "a.mp4", "fps": 10, "action": [timeline("walk", 6, 20)]},
        {"video": "b.mp4", "action": [{"start": 0.5, "end": 2, "labels": ["dig"]}]},
    ]
    assert opened(tasks).unit == "s"
    assert read(tasks) == [("a.mp4", 0.5, 2, "walk"), ("b.mp4", 0.5, 2, "dig")]


ATTRIBUTES = {"1": {"aname": "timeline", "type": 1}, "2": {"aname": "act", "options": {"0": "dig"}}}
VIA = {
    "attribute": ATTRIBUTES,
    "file": {"4": {"fname": "a.mp4"}},
    "view": {"1": {"fid_list": [4]}},
    "metadata": {
        "segment": {"vid": "1", "z": [0.5, 2], "xy": [], "av": {"1": "_DEFAULT", "2": "0"}},
        "region": {"vid": "1", "z": [1], "xy": [2, 0, 0, 5, 5], "av": {"2": "0"}},
    },
}
VIA_CSV = (
    f"# Exported using VGG Image Annotator\n# ATTRIBUTE = {json.dumps(ATTRIBUTES)}\n"
    "# CSV_HEADER = metadata_id,file_list,flags,temporal_coordinates,spatial_coordinates,metadata\n"
    '"1_x","[""a.mp4""]",0,"[0.5,2]","[]","{""2"":""0""}"'
)
VIA_SEGMENTS = (
    "# CSV_HEADER = metadata_id,file_list,temporal_segment_start,temporal_segment_end,metadata\n"
    '"1_x","[""a.mp4""]",0.5,2,"{""act"":""dig""}"'
)


@pytest.mark.parametrize("content", [VIA, VIA_CSV, VIA_SEGMENTS], ids=["JSON", "CSV", "segments"])
def test_via(read, content):
    assert read(content) == [("a.mp4", 0.5, 2, "dig")]


def test_activitynet_times_may_be_strings(read):
    events = [{"segment": ["0.5", "2"], "label": "dig", "label_id": 3}]
    assert read({"database": {"a": {"annotations": events}, "b": {}}}) == [("a", 0.5, 2, "dig")]


@pytest.mark.parametrize(
    "text",
    [
        "\n1\n00:00:00,5 --> 00:00:02,000\n<i>a & b</i>\n\n\n2\n0:00:02,000 --> 1:00:00,000\n3",
        "WEBVTT x\nKind: captions\n\nNOTE hi\n\none\n00:00.500 --> 00:02.000 line:0\n"
        "<v Ann>a &amp;\nb\n\nNOTE\n\n00:02.000 --> 01:00:00.000\n3\n",
    ],
)
def test_subtitles(read, text):
    assert read(text) == [(None, 0.5, 2, "a & b"), (None, 2, 3600, "3")]


def test_deepethogram_has_no_label_where_it_says_minus_one(read):
    text = ",background,dig\n0.0,1.0,0\n1,0,-1\n"
    assert repr(read(text)) == repr([(None, 0, None, 1, 0), (None, 1, None, 0, None)])


def test_deeplabcut_gives_coordinates_for_the_video_in_its_name(read):
    text = (
        "scorer,DLC_r50,DLC_r50,DLC_r50\nindividuals,Ann,Ann,Ann\nbodyparts,nose,nose,nose\n"
        "coords,x,y,likelihood\n0,1.5,2,0.9\n1,,,\n"
    )
    rows = [("cage1", 0, None, 1.5, 2), ("cage1", 1, None, None, None)]
    assert read(text, name="cage1DLC_r50_filtered.csv") == rows
    assert read(text, "Ann nose likelihood")[0] == (None, 0, None, 0.9)


def test_sleap_joins_a_frames_animals(read):
    text = "track,frame_idx,instance.score,n.x,n.y\nb,0,1,3,4\na,0,1,1,2\nb,2,1,5,6\n"
    assert read(text) == [(None, 0, None, 1, 2, 3, 4), (None, 2, None, None, None, 5, 6)]


def test_a_workbook_is_read_as_its_sheet_saved_as_csv(opened):
    rows = [["Mice"], [], ["file", "at", "label"], ["a.png", time(0, 1, 2), 'say "a; b", c']]
    table = opened(workbook(rows))
    assert table.columns == ["file", "at", "label"]
    assert list(table.rows) == [(4, ["a.png", "00:01:02", 'say "a; b", c'])]


@pytest.mark.parametrize(
    "text",
    [
        "a.mp4\tAnn\t0.5\t2.0\t1.5\twalk\n",
        "file,Behavior,Time\na.png,walk,1\n",
        ",background,dig\na.png,1,0\n",
        '[{"video": "a.mp4", "choice": "walk", "annotation_id": 1}]',
        '{"file": "a.png", "database": "mice"}',
    ],
)
def test_a_table_that_only_resembles_an_export_stays_a_table(opened, text):
    assert not isinstance(opened(text), Export)


def archive(name, content):
    data = io.BytesIO()
    with zipfile.ZipFile(data, "w", zipfile.ZIP_DEFLATED) as packed:
        packed.writestr(name, content)
    return data.getvalue()


CUE = "1\n00:00:00,000 --> 00:00:01,000\nwalk\n"
REFUSED = {
    "declares entities": '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>',
    "XML is cut or damaged": eaf({})[:-9],
    "no labels along time": eaf({}),
    "it lacks 'gone'": eaf({"part": note("x", "gone")}),
    "neither ELAN's nor CVAT's": '<?xml version="1.0"?><svg/>',
    "CVAT for images": "<annotations><image/></annotations>",
    "COCO JSON": {"info": {}, "images": [{"id": 1, "file_name": "a.png"}], "annotations": []},
    "Pascal VOC": "<annotation><filename>a.png</filename></annotation>",
    "a BORIS project": {"time_format": "s", "project_format_version": "7.0"},
    "VIA's format for images": {"a.png1": {"regions": [{"shape_attributes": {}}]}},
    "no timeline labels": [task({"video": "a.mp4"}, ({"choices": ["walk"]}, {}))],
    "it lacks 'segment'": {"database": {"a": {"annotations": [{"label": "dig"}]}}},
    "several exports are joined": json.dumps(VIA) + "\n" + json.dumps(VIA),
    "line 5: this is not one cue": CUE + "\n" + CUE.replace("-->", "->"),
    "line 1: this is not one cue": CUE + CUE,
    "line 8: .* never stops": TABULAR.removesuffix("2.5,a.mp4,Ann,walk,,,STOP\n"),
    "line 2: 'UNPAIRED' is not a time": AGGREGATED.replace("13.000", "UNPAIRED"),
    "line 12: the row is not a START": TABULAR + "9.0,,,,,,\n",
    "line 3: the row lacks a begin": "a\t\t0.5\t2.0\t1.5\tb\n" * 2 + "a\t\t2.0\n",
    "give --labels the .eaf": MEDIA.replace("offset: 0", "offset: 40") + "a\t\t0.5\t2.0\t1.5\tb\n",
    "as ss.msec": "Begin Time - PAL\tEnd Time - PAL\ta\n00:00:00:12\t00:00:01:00\tb\n",
    "line 3: 'x' is not a number": ",background,dig\n0,1,0\n1,x,0\n",
    "two animals on one track": "track,frame_idx,instance.score,n.x\n,0,1,3\n,0,1,4\n",
    "several sheets": workbook([["a"]], [["b"]]),
    "unpack an archive": archive("annotations.xml", "<annotations/>"),
    "inflates more than": archive("xl/workbook.xml", bytes(5_000_000)),
    "cannot read the workbook": workbook([["a"]])[:-30],
}


@pytest.mark.parametrize("message", REFUSED)
def test_what_cannot_be_read_is_named(opened, message):
    with pytest.raises(ConfigError, match=f"labels.*{message}"):
        list(opened(REFUSED[message]).rows)
