"""Runs the examples in the README, the docs and the notebook, and follows their links."""

import json
import re
import shlex
import shutil
from pathlib import Path

import pytest
from PIL import Image

import conceptlens as cl
from conceptlens.data.scenes import draw_scenes

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
BLOCK = re.compile(r"(<!-- not run -->\n)?```(python|bash)\n(.*?)```", re.DOTALL)


def examples(page):
    return [
        (language, code) for exempt, language, code in BLOCK.findall(page.read_text("utf-8")) if not exempt
    ]


@pytest.fixture(scope="module")
def starting_point(tmp_path_factory):
    """What the examples take for granted: labels, images, class folders and a study."""
    folder = tmp_path_factory.mktemp("docs")
    labels = json.loads(draw_scenes(folder, 24).labels.read_text())
    for each in labels["annotations"]:
        if each["category_id"] in (1, 7):
            x, y, width, height = each["bbox"]
            target = folder / "photos" / {1: "apple", 7: "fish"}[each["category_id"]] / f"{each['id']}.jpg"
            target.parent.mkdir(parents=True, exist_ok=True)
            scene = Image.open(folder / "images" / f"scene-{each['image_id']:03}.jpg")
            scene.crop((x, y, x + width, y + height)).save(target)
    cl.fit("timm:resnet18.a1_in1k", folder / "instances.json", folder / "study", size=(128, 160))
    return folder


@pytest.mark.parametrize("page", [page for page in PAGES if examples(page)], ids=lambda page: page.name)
def test_examples_run(page, starting_point, tmp_path, monkeypatch, cli):
    monkeypatch.chdir(shutil.copytree(starting_point, tmp_path / "work"))
    names = {}
    for language, code in examples(page):
        if language == "python":
            exec(compile(code, page.name, "exec"), names)
            continue
        for line in code.replace("\\\n", " ").splitlines():
            program, *arguments = shlex.split(line, comments=True)
            outcome = cli(*arguments)
            assert (program, outcome.code) == ("conceptlens", 0), f"{line}\n{outcome.err}"


def test_the_notebook_runs_and_finds_what_it_says(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {}
    for cell in json.loads((ROOT / "examples/tour.ipynb").read_text("utf-8"))["cells"]:
        if cell["cell_type"] == "code":
            exec("".join(cell["source"]), names)
    assert len(names["study"].sub_concepts("apple")) == 2
    assert names["study"].overlap().loc["crate"].idxmax() == "parcel"


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#\s]*)#?([^)\s]*)\)", page.read_text("utf-8")):
        path = page.parent / (target or page.name)
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
