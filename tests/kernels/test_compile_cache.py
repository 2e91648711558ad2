"""The compile cache is only a cache. Tiny kernels, defined anew, stand for later processes."""

import ast
import errno
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from numba import config

from fastkernels.compiled import cache, jit

PACKAGE = Path(jit.__file__).parent
KERNEL = """
from fastkernels.compiled.jit import kernel

@kernel
def scaled(x):
    return {factor} * x
"""
NESTED = """
import numpy as np
from fastkernels.compiled.jit import kernel, step

@kernel
def ramp(n):
    return np.arange(n)

@kernel
def inverse(n):
    if n == 0:
        raise ValueError("no rows")
    return 1 / n

@step
def share(x, n):
    return x * inverse(n)

@kernel
def mean(n):
    return share(ramp(n).sum(), n)

@kernel
def twice(n):
    return 2 * mean(n)
"""
own_cache = pytest.mark.skipif(not jit._internals, reason="stock Numba keeps its own cache")


@pytest.fixture
def define(tmp_path, monkeypatch):
    monkeypatch.setattr(config, "CACHE_DIR", "")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "user"))
    monkeypatch.syspath_prepend(tmp_path)
    source = tmp_path / "tiny.py"

    def define(factor=2):
        source.write_text(KERNEL.format(factor=factor))
        cache._SOURCES.pop(source.resolve(), None)
        return runpy.run_path(str(source), run_name="tiny")["scaled"]

    define()
    return define


def answer(kernel, x=3):
    """The result, and whether it came from the cache."""
    hits = kernel.stats.cache_hits.total()
    return kernel(x), kernel.stats.cache_hits.total() > hits


def forbid_writing(monkeypatch, folder, code=errno.EROFS):
    """Permissions would not bind the root user."""

    def guard(write):
        def guarded(path, *args, **keywords):
            if path.is_relative_to(folder):
                raise OSError(code, "cannot write")
            return write(path, *args, **keywords)

        return guarded

    for name in ("mkdir", "write_bytes", "unlink"):
        monkeypatch.setattr(Path, name, guard(getattr(Path, name)))


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[:20], lambda b: b[:-100], lambda b: bytes(len(b))]
)
@pytest.mark.parametrize("pattern", ["*.nbc", "*.nb?"])
def test_a_damaged_file_is_a_miss_and_is_mended(define, tmp_path, damage, pattern):
    assert answer(define()) == (6, False)
    for file in tmp_path.rglob(pattern):
        file.write_bytes(damage(file.read_bytes()))
    assert [answer(define()), answer(define())] == [(6, False), (6, True)]


@own_cache
def test_one_changed_byte_is_a_miss(define, tmp_path):
    define()(3)
    (file,) = tmp_path.rglob("*.nbc")
    content = bytearray(file.read_bytes())
    content[len(content) // 3] ^= 1
    file.write_bytes(content)
    assert answer(define()) == (6, False)


@pytest.mark.parametrize("code", [errno.ENOSPC, errno.EACCES])
def test_no_older_kernel_runs_after_a_failed_write(define, monkeypatch, code):
    def fail(*_):
        raise OSError(code, "cannot write")

    define(2)(3)
    with monkeypatch.context() as patch:
        patch.setattr("os.replace", fail)
        assert answer(define(5)) == (15, False)
    assert [answer(define(5)), answer(define(5))] == [(15, False), (15, True)]


def test_kernels_compile_where_no_folder_can_be_made(define, tmp_path):
    for name in ("__pycache__", "user"):
        shutil.rmtree(tmp_path / name, ignore_errors=True)
        (tmp_path / name).touch()
    assert [answer(define()), answer(define())] == [(6, False), (6, False)]


@own_cache
@pytest.mark.parametrize("is_chosen", [False, True])
def test_a_warm_cache_is_read_where_it_cannot_be_written(define, tmp_path, monkeypatch, is_chosen):
    monkeypatch.setattr(config, "CACHE_DIR", str(tmp_path / "chosen") if is_chosen else "")
    define()(3)
    forbid_writing(monkeypatch, tmp_path)
    assert [answer(define()), answer(define(), 0.5)] == [(6, True), (1.0, False)]


@own_cache
def test_what_a_read_only_cache_lacks_goes_to_the_users_folder(define, tmp_path, monkeypatch):
    define()(3)
    forbid_writing(monkeypatch, tmp_path / "__pycache__")
    define()(0.5)
    assert [answer(define()), answer(define(), 0.5)] == [(6, True), (1.0, True)]


@own_cache
def test_a_process_that_outlives_an_edit_leaves_no_stale_kernel(define, tmp_path):
    older = define(2)
    (tmp_path / "tiny.py").write_text(KERNEL.format(factor=5))
    assert older(3) == 6
    assert answer(define(5)) == (15, False)
    assert answer(define(7)) == (21, False)
    assert len(list(tmp_path.rglob("*.nbc"))) == 1


@own_cache
def test_processes_that_fill_one_cache_together(define, tmp_path, monkeypatch):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    values = [np.int8(3), 0.5, np.float32(2), 1j]
    script = f"import numpy as np, sys; sys.path.append({str(tmp_path)!r}); import tiny;"
    calls = [f"[tiny.scaled(x) for x in {order!r}]" for order in (values, values[::-1])]
    processes = [subprocess.Popen([sys.executable, "-c", script + call]) for call in calls]
    assert [process.wait() for process in processes] == [0, 0]
    assert [answer(define(), x) for x in values] == [(2 * x, True) for x in values]


@own_cache
def test_an_entry_holds_the_kernels_that_its_own_calls(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    (tmp_path / "nested.py").write_text(NESTED)

    def run(script, *kept):
        for file in tmp_path.rglob("*.nbc"):
            if not any(f".{name}-" in file.name for name in kept):
                file.unlink()
        command = [sys.executable, "-c", f"from nested import *; {script}"]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    assert run("print(mean(4))").stdout == "1.5\n"
    assert run("print(twice(4), len(ramp.signatures))", "mean").stdout == "3.0 0\n"
    # Another process gives the callee other symbols than those in its caller's entry.
    assert run("print(inverse(0.5), mean(4))", "twice").stdout == "2.0 1.5\n"
    ended = run("print(twice(4), len(mean.signatures), mean(4)); twice(0)", "twice", "mean")
    assert ended.stdout == "3.0 0 1.5\n" and ended.stderr.endswith("ValueError: no rows\n")


@pytest.mark.parametrize(
    ("edited", "matters"),
    [("simd/shapes.py", True), ("jit.py", True), ("cache.py", False), ("ridge.py", False)],
)
def test_the_stamp_follows_what_a_kernel_imports(monkeypatch, edited, matters):
    from fastkernels.compiled.layout import copy_column_major

    source, path, read = (
        cache.Source(copy_column_major.py_func),
        cache._PACKAGE / edited,
        Path.read_bytes,
    )
    before, text = source.stamp(), read(path) + b"# edited"
    monkeypatch.setattr(Path, "read_bytes", lambda file: text if file == path else read(file))
    assert source.stamp() == (None if matters else before)
    monkeypatch.setitem(cache._SOURCES, path, text)
    assert source.stamp() is not None
    assert (source.stamp() != before) == matters


def imports(path):
    """Each module that a file imports from, with the name that it takes."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.ImportFrom):
            yield from (("." * node.level + (node.module or ""), n.name) for n in node.names)
        elif isinstance(node, ast.Import):
            yield from ((n.name, None) for n in node.names)


def test_compiled_modules_import_each_other_as_the_stamp_expects():
    for path in PACKAGE.rglob("*.py"):
        for module, name in imports(path):
            if module.startswith(("fastkernels", ".")):
                assert name and module.startswith("fastkernels.compiled."), (path, module)
                assert not PACKAGE.joinpath(*module.split(".")[2:], f"{name}.py").exists(), path


def test_one_module_uses_the_private_parts_of_numba():
    documented = {"numba.core.cgutils", "numba.core.event", "numba.core.imputils.lower_constant"}
    for path in set(PACKAGE.parent.rglob("*.py")) - {PACKAGE / "internals.py"}:
        for module, name in imports(path):
            if module.startswith("numba.") and module != "numba.extending":
                assert {module, f"{module}.{name}"} & documented, path
