"""The disk cache of compiled C."""

import ctypes
import os
from concurrent.futures import ThreadPoolExecutor

import pytest

from faultbook_sim import toolchain
from faultbook_sim.toolchain import build_library


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FAULTBOOK_SIM_CACHE", str(tmp_path / "a b;$(c)"))
    return tmp_path / "a b;$(c)"


def build(value=7):
    source = f'__attribute__((visibility("default"))) int answer(void) {{ return {value}; }}'
    return build_library("answer.so", {"answer.c": source}, [])


def answer(library):
    return ctypes.CDLL(str(library)).answer()


def test_a_library_is_built_once_for_each_source(cache):
    first = build().stat()
    assert build().stat().st_ino == first.st_ino
    assert (answer(build()), answer(build(8))) == (7, 8)


@pytest.mark.parametrize(
    "damage",
    [lambda data: b"", lambda data: data[:5000], lambda data: data[:99] + b"?" + data[100:]],
)
def test_a_damaged_entry_is_rebuilt(cache, damage):
    library = build()
    library.write_bytes(damage(library.read_bytes()))
    assert answer(build()) == 7


def test_concurrent_builders_agree(cache):
    with ThreadPoolExecutor(4) as pool:
        (library,) = set(pool.map(build, [7] * 4))
    assert answer(library) == 7
    assert list(library.parent.iterdir()) == [library]


def test_an_unusable_cache_is_reported_and_done_without(cache, capsys):
    cache.write_text("a file, not a folder")
    assert answer(build()) == 7
    assert f"not caching in {cache}" in capsys.readouterr().err


def test_past_its_limit_the_library_used_longest_ago_goes(cache, monkeypatch):
    first, second = build(1), build(2)
    monkeypatch.setattr(toolchain, "CACHE_LIMIT", 5 * first.stat().st_size // 2)
    os.utime(first, (1, 1))
    os.utime(second, (2, 2))
    build(1)
    assert {path.parent for path in (first, build(3))} == set(cache.iterdir())
