"""One rule for every writer: replace only what we wrote and nobody has changed, and never an input."""

import shutil

import pytest
import tiny
from PIL import Image

import conceptlens as cl
from conceptlens import ConceptLensError
from conceptlens.files import atomic
from conceptlens.outputs import PAGE, Output


def writers(study, tmp_path):
    image, photos = study.folder.image_path(0), tmp_path / "photos"
    for number, path in enumerate(sorted(study.folder.root.glob("*.jpg"))[:8]):
        (photos / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, photos / "ab"[number % 2])
    options = {name: value for name, value in tiny.OPTIONS.items() if name != "layers"}
    return {
        "report.html": lambda to, **more: study.report(out=to, names=False, **more),
        "compare.html": lambda to, **more: study.compare(study).report(to, **more),
        "export.csv": lambda to, **more: study.export(to, analysis=False, **more),
        "export.parquet": lambda to, **more: study.export(to, analysis=False, **more),
        "export.json": lambda to, **more: study.export(to, **more),
        "segment.png": lambda to, **more: study.segment(image, picture=to, **more),
        "check.png": lambda to, **more: cl.check(
            tiny.MODEL, study.folder.data.source, to, **tiny.OPTIONS, **more
        ),
        "cavs.npy": lambda to, **more: cl.cavs(tiny.MODEL, photos, to, layer="4", **options, **more),
    }


@pytest.mark.parametrize(
    "name",
    [
        "report.html",
        "compare.html",
        "export.csv",
        "export.parquet",
        "export.json",
        "segment.png",
        "check.png",
        "cavs.npy",
    ],
)
def test_every_writer_follows_the_rule(study, tmp_path, name):
    write, path = writers(study, tmp_path)[name], tmp_path / name
    path.write_text("the user's")
    with pytest.raises(ConceptLensError, match="`overwrite=`"):
        write(path)
    assert path.read_text() == "the user's"

    write(path, overwrite=True)
    Output(path, (path.suffix,))  # now it is ours, and may be replaced

    path.write_bytes(edited := path.read_bytes() + b" ")
    with pytest.raises(ConceptLensError, match="edited since"):
        write(path)
    assert path.read_bytes() == edited


def test_an_input_is_never_replaced(study, tmp_path, cli):
    image = study.folder.image_path(0)
    own = tmp_path / "a.png"
    study.segment(image, picture=own)
    before = own.read_bytes()
    assert "inputs" in cli("segment", study.path, own, "-o", own, "--overwrite").err
    assert own.read_bytes() == before
    for target in (study.folder.data.source, study.path / "manifest.json"):
        assert "inputs" in cli("export", study.path, target, "--overwrite").err


def test_check_spares_the_images_and_masks_of_the_data(tmp_path, cli):
    for kind, colour in (("images", "red"), ("masks", "white")):
        (tmp_path / "data" / kind).mkdir(parents=True)
        picture = Image.new("RGB", (40, 40))
        picture.paste(colour, (5, 5, 25, 25))
        picture.save(tmp_path / "data" / kind / "1.png")
    for target in sorted(tmp_path.glob("data/*/1.png")):
        before = target.read_bytes()
        outcome = cli("check", tiny.MODEL, tmp_path / "data", *tiny.ARGUMENTS, "-o", target, "--overwrite")
        assert (outcome.code, "inputs" in outcome.err, target.read_bytes()) == (2, True, before)


def test_a_page_is_recognised_on_another_machine(study, tmp_path, monkeypatch):
    page = study.report(names=False)
    monkeypatch.setenv("CONCEPTLENS_CACHE", str(tmp_path / "another cache"))
    Output(page, PAGE)


def test_a_page_of_the_first_release_is_ours(tmp_path):
    page = tmp_path / "report.html"
    page.write_text('<link rel="icon" href="data:,">\n<title>model · conceptlens</title>', "utf-8")
    Output(page, PAGE)


def test_a_foreign_partial_file_is_kept(labels, tmp_path):
    study = tiny.fit(labels, tmp_path / "study")
    for folder in (study.path, tmp_path / "other"):
        folder.mkdir(exist_ok=True)
        (folder / ".download.partial").write_text("the user's")
    tiny.fit(labels, study.path)
    with pytest.raises(ConceptLensError, match="not a study"):
        tiny.fit(labels, tmp_path / "other")
    assert len(list(tmp_path.glob("*/.download.partial"))) == 2


def test_the_next_export_clears_what_a_killed_one_left(study, tmp_path):
    with atomic(tmp_path / "out.csv") as temporary:
        temporary.touch()
    temporary.write_text("half")
    study.export(tmp_path / "out.csv", analysis=False)
    assert not temporary.exists()
