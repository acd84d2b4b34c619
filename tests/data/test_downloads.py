"""The downloads, from a server on loopback that stands in for the publishers."""

import hashlib
import shutil
import tarfile
import threading
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import pytest
from data import exports
from data.exports import Read, write

from conceptlens.data import downloads
from conceptlens.errors import ConceptLensError


class Publisher(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append(self.path)
        content = self.server.files[self.path]
        fault = self.server.fault if self.path == "/val2017.zip" else None
        self.send_response(404 if fault == "missing" else 200)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write({"cut": content[:100], "changed": content[::-1]}.get(fault, content))

    def log_message(self, *_):
        pass


def archives(folder):
    write(folder / "labels" / "annotations" / "instances_val2017.json", exports.coco_document())
    write(folder / "labels" / "annotations" / "instances_train2017.json", "not wanted")
    exports.photos(folder / "photos" / "val2017")
    voc = exports.voc_masks(folder / "voc" / "VOCdevkit" / "VOC2012").parent
    write(voc / "ImageSets" / "Segmentation" / "val.txt", "a\nb\n")
    write(voc / "ImageSets" / "Segmentation" / "train.txt", "c\n")
    for name, kind, source in [
        ("annotations_trainval2017", "zip", "labels"),
        ("val2017", "zip", "photos"),
        ("VOCtrainval_11-May-2012", "tar", "voc"),
    ]:
        top = next((folder / source).iterdir()).name
        path = Path(shutil.make_archive(folder / name, kind, folder / source, top))
        yield f"/{path.name}", path.read_bytes()


@pytest.fixture
def server(tmp_path, monkeypatch):
    monkeypatch.setenv("CONCEPTLENS_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with HTTPServer(("127.0.0.1", 0), Publisher) as server:
        server.files, server.requests, server.fault = dict(archives(tmp_path)), [], None

        def local(archive):
            content = server.files[f"/{archive.name}"]
            url = f"http://127.0.0.1:{server.server_port}/{archive.name}"
            return replace(archive, url=url, size=len(content), sha256=hashlib.sha256(content).hexdigest())

        for name, download in list(downloads.DOWNLOADS.items()):
            served = replace(download, archives=tuple(map(local, download.archives)))
            monkeypatch.setitem(downloads.DOWNLOADS, name, served)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def cached(tmp_path):
    return sorted(p.name for p in (tmp_path / "cache").rglob("*") if p.is_file() and p.suffix != ".lock")


@pytest.mark.parametrize(("name", "requests"), [("coco-val2017", 2), ("voc2012-val", 1)])
def test_a_data_set_is_downloaded_once(server, name, requests):
    for _ in range(2):
        read = Read(name)
        assert read.shows() and read.notes == ""
    assert len(server.requests) == requests


@pytest.mark.parametrize(
    ("fault", "message"), [("missing", "404"), ("cut", "checksum"), ("changed", "checksum")]
)
def test_a_failure_leaves_only_what_arrived_whole(server, tmp_path, fault, message):
    server.fault = fault
    with pytest.raises(ConceptLensError, match=message):
        Read("coco-val2017")
    assert cached(tmp_path) == ["annotations_trainval2017.zip"]
    server.fault = None
    assert Read("coco-val2017").shows()
    assert server.requests[2:] == ["/val2017.zip"]
    assert cached(tmp_path) == ["a.jpg", "b.jpg", "instances_val2017.json"]


def test_an_interrupted_unpacking_is_not_taken_for_the_data_set(server, tmp_path, monkeypatch):
    def interrupted(path, wanted, folder):
        write(folder / "val2017" / "half.jpg", b"")
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(downloads, "_unpack", interrupted)
        Read("coco-val2017")
    assert Read("coco-val2017").shows() and len(server.requests) == 2
    assert "half.jpg" not in cached(tmp_path)


def test_a_tar_archive_is_unpacked_without_the_filter_of_later_pythons(tmp_path, monkeypatch):
    with tarfile.open(tmp_path / "set.tar", "w") as tar:
        for name in ("set/a/kept.txt", "set/../outside.txt", "other/unwanted.txt"):
            tar.add(write(tmp_path / "file", "content"), name)
        (tmp_path / "link").symlink_to("file")
        tar.add(tmp_path / "link", "set/link")
    monkeypatch.delattr(tarfile.TarFile, "extractall")
    downloads._unpack(tmp_path / "set.tar", ("set/",), tmp_path / "out")
    files = [path for path in (tmp_path / "out").rglob("*") if not path.is_dir()]
    assert [(path.name, path.read_text()) for path in files] == [("kept.txt", "content")]
