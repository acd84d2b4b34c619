"""The one rule for every file that is written for the user.

A file is replaced only if conceptlens wrote it and nobody has changed it since, or if the user says
`--overwrite`. An input is never replaced.

A page ends with a seal, the hash of what stands before it, so it is recognised on any machine that its study
is copied to. Other formats have no room for a seal, so their hashes are kept as receipts in the user's cache.

A folder is replaced as a whole. So that `--overwrite` cannot wipe out a folder of the user's, it applies only
to one that conceptlens once wrote.
"""

import hashlib
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from conceptlens.errors import ConceptLensError
from conceptlens.files import PARTIAL, atomic, cache_dir, digest, partials_of
from conceptlens.wording import joined

PAGE = (".html", ".htm")
_SEALED = re.compile(rb"(.*)<!-- conceptlens ([0-9a-f]{32}) -->\n", re.DOTALL)
# Release 0.1.0 did not seal its pages. This is the top of each, and later pages have another.
_UNSEALED = re.compile(rb'<link rel="icon" href="data:,">\r?\n<title>[^<]* \xc2\xb7 conceptlens</title>')


class Output:
    """A file that is about to be written. Making one checks the rule, so do that before any long work.

    Args:
        suffixes: The endings that the name may have.
        inputs: Files that the command reads, and folders in which it reads files.
    """

    def __init__(
        self,
        path: Path | str,
        suffixes: tuple[str, ...],
        overwrite: bool | None = False,
        inputs: Iterable[Path | str | None] = (),
    ) -> None:
        self.path, self.suffix, self.overwrite = Path(path), Path(path).suffix.lower(), overwrite
        if self.suffix not in suffixes:
            raise ConceptLensError(f"The name must end in {joined(suffixes, 'or')}, unlike {path}.")
        self.protect(inputs)
        self._check()

    def protect(self, inputs: Iterable[Path | str | None]) -> None:
        """Refuses to replace one of these files, or a file of the user's in one of these folders."""
        if not self.path.is_file():
            return
        for each in map(Path, filter(None, inputs)):
            if each.is_dir():
                inside = self.path.resolve().is_relative_to(each.resolve())
                is_input = inside and self.suffix not in PAGE and not _is_ours(self.path)
            else:
                is_input = each.exists() and self.path.samefile(each)
            if is_input:
                raise ConceptLensError(
                    f"{self.path} is among the command's inputs, which are never replaced. Use another name."
                )

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields a temporary path to write to. The file appears whole, or not at all."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        for leftover in partials_of(self.path):
            leftover.unlink(missing_ok=True)
        with atomic(self.path) as temporary:
            yield temporary
            self._check()  # the file may have appeared or changed during the work
            if self.suffix in PAGE:
                seal = f"<!-- conceptlens {digest(temporary.read_bytes())} -->\n"
                with temporary.open("ab") as file:
                    file.write(seal.encode())
            else:
                with suppress(OSError):  # without a receipt, the next run merely asks for --overwrite
                    _receipt(temporary).touch()

    def _check(self) -> None:
        if self.path.exists() and not self.path.is_file():
            raise ConceptLensError(f"{self.path} is not a file. Use another name.")
        if self.path.exists() and not self.overwrite and not _is_ours(self.path):
            raise ConceptLensError(
                f"{self.path} exists, and conceptlens did not write it or it has been edited since. "
                "Use another name, or --overwrite."
            )


class OutputFolder:
    """A folder that is about to be written. Making one checks the rule.

    Args:
        inputs: Files and folders that the command reads. The folder may hold none of them.
    """

    def __init__(
        self, path: Path | str, overwrite: bool | None = False, inputs: Iterable[Path | str | None] = ()
    ) -> None:
        self.path, self.overwrite = Path(path).resolve(), overwrite
        for each in map(Path, filter(None, inputs)):
            if each.resolve().is_relative_to(self.path):
                raise ConceptLensError(
                    f"{each} is among the command's inputs, which are never replaced. "
                    f"Use another name than {path}."
                )
        self._check()

    @contextmanager
    def writing(self) -> Iterator[Path]:
        """Yields an empty folder to write into. It takes its place whole, or not at all."""
        hidden = f".{digest(os.fsencode(self.path.name))[:16]}"
        for leftover in self.path.parent.glob(f"{hidden}*{PARTIAL}"):
            shutil.rmtree(leftover, ignore_errors=True)
        scratch = self.path.with_name(f"{hidden}{uuid.uuid4().hex[:16]}{PARTIAL}")
        new = scratch / "new" / self.path.name
        new.mkdir(parents=True)
        try:
            yield new
            self._check()
            if self.path.exists():
                self.path.rename(scratch / "old")
            new.rename(self.path)
            with suppress(OSError):
                self._receipt().write_text(self._seal())
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def _check(self) -> None:
        if self.path.exists() and not self.path.is_dir():
            raise ConceptLensError(f"{self.path} is not a folder. Use another name.")
        if not self.path.exists() or not any(self.path.iterdir()):
            return
        if not self._receipt().exists():
            raise ConceptLensError(
                f"{self.path} exists, and conceptlens did not write it. Choose a new or an empty folder."
            )
        if not self.overwrite and self._receipt().read_text() != self._seal():
            raise ConceptLensError(
                f"{self.path} has been edited since conceptlens wrote it. Use another name, or --overwrite."
            )

    def _receipt(self) -> Path:
        return cache_dir("written") / digest("folder", os.fsencode(self.path))

    def _seal(self) -> str:
        """Changes when a file is added, removed or saved."""
        files = ((each, each.lstat()) for each in sorted(self.path.rglob("*")) if not each.is_dir())
        return digest(*(ascii((path, stat.st_size, stat.st_mtime_ns)) for path, stat in files))


def _is_ours(path: Path) -> bool:
    """Whether conceptlens wrote the file as it is now. An empty file holds nothing to lose."""
    if not path.stat().st_size:
        return True
    if path.suffix.lower() not in PAGE:
        try:
            return _receipt(path).exists()
        except OSError:
            return False
    content = path.read_bytes()
    if sealed := _SEALED.fullmatch(content):
        return digest(sealed[1]) == sealed[2].decode()
    return _UNSEALED.search(content[:4096]) is not None


def _receipt(path: Path) -> Path:
    with path.open("rb") as file:
        return cache_dir("written") / hashlib.file_digest(file, "sha256").hexdigest()[:32]
