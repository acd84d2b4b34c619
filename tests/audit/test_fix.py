"""From decisions to corrected labels."""

import json
import random
from collections import Counter
from dataclasses import replace

import pytest
import tiny
from data import exports
from data.exports import photo, write
from data.fuzzing import damaged
from data.test_writing import objects, tree
from reviewing import download, entry, suspect

from conceptlens.audit.decisions import MAX_BYTES
from conceptlens.audit.rejected import without_rejected
from conceptlens.audit.result import Suspects, as_table
from conceptlens.errors import ConceptLensError

TRUE = {"a": exports.SCENE["a"], "b": [(2, (0, 12, 10, 24)), (1, (20, 4, 30, 10))]}
CAR, SWAPPED, MOVED, ON_NOTHING = (4, 2, 14, 10), (20, 8, 36, 20), (26, 2, 36, 8), (1, 14, 9, 22)
SHIFTED = (3, 10, 13, 22), (23, 2, 33, 8)
FAULTY = {
    "a": [(1, CAR), (1, MOVED), (1, SWAPPED), (2, ON_NOTHING), (2, CAR)],
    "b": [(2, SHIFTED[0]), (1, SHIFTED[1])],
}


def fitted(export, folder, scene=FAULTY, **options):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exports, "SCENE", scene)
        export(folder / "old")
    return tiny.fit(folder / "old", folder / "study", **options)


def planted(folder):
    twice = suspect(folder, "twice", 0, CAR, CAR)
    return [
        suspect(folder, "class", 0, SWAPPED, suggested="vélo"),
        suspect(folder, "box", 0, MOVED, box=(30, 0, 40, 6)),
        suspect(folder, "spurious", 0, ON_NOTHING),
        replace(
            twice, annotation_ids=tuple(sorted(twice.annotation_ids)[::-1]), concept="vélo", suggested="car"
        ),
        suspect(folder, "box", 1, *SHIFTED, action="shift", cause="shifted image", shift=(-3, 2)),
        suspect(folder, "missing", 1, suggested="car", box=(32, 14, 40, 20)),
    ]


def labels_of(fixed):
    return objects(exports.Read(fixed.data, **fixed.options).images)


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    return fitted(exports.coco, tmp_path_factory.mktemp("fix"))


@pytest.fixture
def study(tmp_path):
    return fitted(exports.yolo, tmp_path)


@pytest.mark.parametrize(
    "export",
    [exports.coco, exports.yolo, exports.voc_boxes, exports.labelme, exports.csv_boxes, exports.kitti],
)
def test_the_right_suggestions_undo_planted_faults(export, tmp_path, cli):
    study = fitted(export, tmp_path)
    before, file = tree(tmp_path / "old"), write(tmp_path / "d.json", list(map(entry, planted(study.folder))))
    outcome = cli("fix", study.path, file, "-o", tmp_path / "new", "--json")
    assert outcome.json == {"class": 1, "missing": 1, "box": 2, "spurious": 1, "twice": 1, "copy": 0}
    assert ("the copy is COCO" in outcome.err) == (export is exports.kitti)
    wanted = [[(exports.NAMES[id], box) for id, box in each] for each in TRUE.values()]
    wanted[1].append(("car", (32, 14, 40, 20)))
    assert objects(exports.Read(tmp_path / "new").images) == list(map(sorted, wanted))
    assert tree(tmp_path / "old") == before


@pytest.mark.parametrize("export", [exports.class_folders, exports.csv_classes])
def test_classes_are_corrected_and_get_no_box(export, tmp_path):
    study = fitted(export, tmp_path, exports.SCENE)
    swap = [
        suspect(study.folder, "class", n, (0, 0, 40, 24), suggested=c) for n, c in enumerate(["vélo", "car"])
    ]
    assert exports.Read(study.fix(as_table(swap), tmp_path / "new").data).shows(
        exports.whole_images({"a": "vélo", "b": "car"})
    )
    with pytest.raises(ConceptLensError, match="no boxes"):
        study.fix([entry(swap[0], new_box=[0, 0, 5, 5])], tmp_path / "new")


def test_labels_from_python_become_coco(tmp_path):
    data = [(photo(seed), {"car": exports.filled(CAR), "vélo": exports.filled(SWAPPED)}) for seed in range(2)]
    study = tiny.fit(data, tmp_path / "study")
    fixed = study.fix([entry(suspect(study.folder, "spurious", 0, CAR))], tmp_path / "new")
    assert sorted(labels_of(fixed), key=len) == [[("vélo", SWAPPED)], [("car", CAR), ("vélo", SWAPPED)]]


def test_the_reviewers_own_choices_outrank_the_suggestions(shared, tmp_path):
    wrong, moved, spurious, twice, _, missing = planted(shared.folder)
    entries = [
        entry(wrong, new_concept="car", new_box=[20, 9, 30, 19]),
        entry(moved, new_concept="vélo"),
        entry(spurious, new_concept="car"),
        entry(twice, new_concept="vélo"),
        entry(missing, new_concept="vélo", new_box=[30, 10, 99, 99]),
    ]
    first, second = labels_of(shared.fix(entries, tmp_path / "new.json"))
    assert first == [("car", ON_NOTHING), ("car", (20, 9, 30, 19)), ("vélo", CAR), ("vélo", (30, 0, 40, 6))]
    assert ("vélo", (30, 10, 40, 24)) in second


def test_decisions_on_one_label_combine_and_the_first_of_two_that_conflict_holds(shared, tmp_path, capsys):
    on = [("class", {"suggested": "vélo"}), ("box", {"box": (30, 0, 40, 6)}), ("spurious", {})]
    entries = [entry(suspect(shared.folder, kind, 0, MOVED, **fields)) for kind, fields in on]
    repaint = suspect(shared.folder, "class", 1, suggested="car", box=CAR, action="repaint")
    fixed = shared.fix([*entries, entries[0], entry(repaint)], tmp_path / "new")
    assert ("vélo", (30, 0, 40, 6)) in labels_of(fixed)[0]
    assert +Counter(fixed.counts) == {"class": 1, "box": 1}
    notes = capsys.readouterr().err
    assert "an earlier one says otherwise" in notes and "repainted by hand: 1 region" in notes


def test_a_decision_follows_its_label_to_another_line_and_never_lands_on_another(study, tmp_path):
    wrong, moved, _, twice, _, missing = planted(study.folder)
    file = tmp_path / "old" / "labels" / "val" / "a.txt"
    lines = file.read_text().splitlines(keepends=True)
    write(file, "".join([lines[0], *lines[2:]]))
    assert ("vélo", SWAPPED) in labels_of(study.fix([entry(wrong)], tmp_path / "new"))[0]
    for refitted in (False, True):
        study = tiny.fit(tmp_path / "old", study.path) if refitted else study
        for outdated in (moved, twice):
            with pytest.raises(ConceptLensError, match=r"labels have changed(.|\n)*a\.jpg: annotation"):
                study.fix([entry(wrong), entry(outdated)], tmp_path / "other")
    again = tiny.fit(study.fix([entry(missing)], tmp_path / "new").data, study.path)
    with pytest.raises(ConceptLensError, match="that was missing is annotation 3 now"):
        again.fix([entry(missing)], tmp_path / "other")
    with pytest.raises(ConceptLensError, match="another picture"):
        again.fix([entry(wrong, image_digest="0" * 32)], tmp_path / "other")
    assert not (tmp_path / "other").exists()


def test_rejected_suspects_do_not_come_back(study, tmp_path):
    wrong, *others, missing = planted(study.folder)
    entries = [entry(each, decision="reject") for each in (wrong, missing)]
    fixed = study.fix(write(tmp_path / "d.json", download(*entries)), tmp_path / "new")
    assert fixed.rejected == 2 and tree(tmp_path / "new" / "labels") == tree(tmp_path / "old" / "labels")
    folder = tiny.fit(fixed.data, study.path).folder
    nearby, apart = (suspect(folder, "missing", 1, suggested="car", box=(x, 14, x + 8, 20)) for x in (31, 26))
    assert without_rejected(folder, Suspects((*planted(folder), nearby, apart))).items == (*others, apart)
    study.fix([entry(wrong)], tmp_path / "other")
    assert without_rejected(folder, Suspects((wrong, missing))).items == (wrong,)


def test_the_copy_may_not_become_part_of_the_originals(study, tmp_path):
    with pytest.raises(ConceptLensError, match="lies inside"):
        study.fix([], tmp_path / "old" / "new")


def test_only_a_folder_that_fix_wrote_is_replaced(shared, tmp_path):
    old, new = shared.folder.root.parent, tmp_path / "new"
    assert shared.fix([], new) == shared.fix([], new)
    mine = write(new / "notes.txt", "mine")
    with pytest.raises(ConceptLensError, match="edited since"):
        shared.fix([], new)
    assert mine.exists() and shared.fix([], new, overwrite=True) and not mine.exists()
    write(tmp_path / "theirs" / "notes.txt", "mine")
    decisions, before = write(tmp_path / "d.json", []), tree(old.parent)
    for out in (
        tmp_path / "theirs",
        old,
        old / "instances.json",
        old.parent,
        shared.path,
        decisions,
    ):
        with pytest.raises(ConceptLensError):
            shared.fix(decisions, out, overwrite=True)
    assert tree(old.parent) == before
    assert sorted(each.name for each in tmp_path.iterdir()) == ["d.json", "new", "theirs"]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"kind": "klass"}, "Entry 1 .* `kind` is not one of class"),
        ({"box": [1, 2, 3]}, "4 numbers"),
        ({"new_box": [50, 50, 60, 60]}, "covers no pixel"),
        ({"suggested": "velo"}, "Unknown concept 'velo'"),
        ({"suggested": None}, "no `suggested`"),
        ({"annotation_ids": []}, "0 `annotation_ids`"),
        ({"decision": "maybe"}, "accept, reject"),
        ({"image": "z.jpg"}, "no such image"),
    ],
)
def test_a_faulty_entry_is_named(shared, tmp_path, change, message):
    with pytest.raises(ConceptLensError, match=message):
        shared.fix([entry(planted(shared.folder)[0]) | change], tmp_path / "new")


def test_files_that_are_no_decisions(shared, tmp_path, cli):
    wrong = planted(shared.folder)[0]
    with (tmp_path / "large.json").open("wb") as file:
        file.truncate(MAX_BYTES + 1)
    for content, message in [
        (exports.coco_document(), "no list of decisions"),
        ("id,kind\n", "not valid JSON"),
        (download() | {"version": 2}, "Upgrade"),
        (download(entry(wrong)), "no `decision`"),
        ([entry(wrong), entry(wrong, decision="reject")], "a second time"),
        (None, "beyond the limit of 256 MiB"),
    ]:
        file = tmp_path / "large.json" if content is None else write(tmp_path / "d.json", content)
        outcome = cli("fix", shared.path, file, "-o", tmp_path / "new")
        assert outcome.code == 2 and message in outcome.err


def test_a_file_from_powershell_is_read(shared, tmp_path):
    text = json.dumps([entry(planted(shared.folder)[0])], ensure_ascii=False, indent=2).replace("\n", "\r\n")
    assert (
        shared.fix(write(tmp_path / "d.json", text.encode("utf-16")), tmp_path / "new").counts["class"] == 1
    )


def test_damaged_decisions_are_applied_or_refused(shared, tmp_path):
    content = json.dumps(
        download(*(entry(each, decision="accept") for each in planted(shared.folder)))
    ).encode()
    rng, outcomes = random.Random(0), Counter()
    for _ in range(150):
        try:
            shared.fix(write(tmp_path / "d.json", damaged(content, ".json", rng)), tmp_path / "new")
            outcomes["applied"] += 1
        except ConceptLensError:
            outcomes["refused"] += 1
    assert min(outcomes["applied"], outcomes["refused"]) > 10
