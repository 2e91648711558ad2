"""Replace a report all at once, touching only the files that a report wrote."""

import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

MANIFEST = ".report-files"


def _files_in(folder: Path) -> set[str]:
    return {path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file()}


def _written_before(out: Path) -> set[str]:
    if not (out / MANIFEST).exists():
        return set()
    names = [MANIFEST, *(out / MANIFEST).read_text(encoding="utf-8").splitlines()]
    inside = (name for name in names if (out / name).resolve().is_relative_to(out.resolve()))
    return {name for name in inside if (out / name).is_file()}


def check_destination(out: Path, names: Iterable[str] = ("README.md", "index.html")) -> None:
    """Refuse a folder in which a report would overwrite someone else's file."""
    if out.exists() and not out.is_dir():
        raise ValueError(f"{out} is a file; give --out a folder.")
    for name in sorted(set(names) - _written_before(out)):
        if (out / name).exists():
            raise ValueError(
                f"{out / name} was not written by fastkernels and would be overwritten; "
                "move it, or give --out another folder."
            )


@contextmanager
def publishing(out: Path) -> Iterator[Path]:
    """Yield an empty folder, whose files replace the report in `out` if the block succeeds."""
    check_destination(out)
    out.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".publishing-", dir=out) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        yield new
        names = sorted(_files_in(new))
        check_destination(out, names)
        (new / MANIFEST).write_text("".join(f"{name}\n" for name in names), encoding="utf-8")
        _move_all(
            [(out / name, old / name) for name in _written_before(out)]
            + [(new / name, out / name) for name in [MANIFEST, *names]]
        )


def _move_all(moves: list[tuple[Path, Path]]) -> None:
    """Make every move, or undo those that were made."""
    started = []
    try:
        for source, destination in moves:
            destination.parent.mkdir(parents=True, exist_ok=True)
            started.append((source, destination))
            source.replace(destination)
    except BaseException:
        for source, destination in reversed(started):
            if not source.exists():
                destination.replace(source)
        raise
