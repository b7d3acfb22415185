import logging
import os
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import faultbook_errors as errors
from faultbook_llm import open_device
from faultbook_llm.device import cache
from faultbook_llm.device.cpu.compiler import Compiler
from support.devices import examples, scale


@pytest.fixture(params=["cpu", "cuda"])
def kind(request, simulator):
    if request.param == "cuda":
        simulator()
    return request.param


@pytest.fixture
def entries(monkeypatch, tmp_path, kind):
    """Lists the entries of an empty cache, leaving out the thread pool's."""
    monkeypatch.setenv("FAULTBOOK_CACHE_DIR", str(tmp_path))
    open_device(kind).close()
    before = set(tmp_path.glob("kernels/*"))
    return lambda: sorted(set(tmp_path.glob("kernels/*")) - before)


@pytest.fixture
def builds(monkeypatch, kind, entries):
    """The names of the sources that a compiler was really run on."""
    if kind == "cpu":
        owner, position = Compiler, 1
    else:
        from faultbook_llm.device.cuda import nvrtc

        owner, position = nvrtc, 0
    real, built = owner._compile, []
    monkeypatch.setattr(owner, "_compile", lambda *a: built.append(a[position].name) or real(*a))
    return built


def works(kind):
    with open_device(kind) as device:
        x = device.upload(np.float32([1, 2]))
        scale(device, x)
        return x.read().tolist() == [2, 4]


def test_the_second_run_compiles_nothing(kind, builds):
    assert works(kind) and works(kind)
    assert len(builds) == 1


def test_source_headers_and_macros_are_all_in_the_key(kind, builds):
    with open_device(kind) as device:
        for text, header, value in [("", "", 1), (" ", "", 1), ("", " ", 1), ("", "", 2)]:
            device.compile(text, headers={"a.h": header}, defines={"N": value})
    assert len(builds) == 4


@pytest.mark.parametrize(
    "damage", [lambda b: b"", lambda b: b[: len(b) // 2], lambda b: b[:-9] + b"\xff" + b[-8:]]
)
def test_a_damaged_entry_is_rebuilt(kind, entries, builds, damage):
    assert works(kind)
    (entry,) = entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert works(kind) and works(kind)
    assert len(builds) == 2


def test_a_stale_entry_is_rebuilt_once(kind, entries, builds):
    with open_device(kind) as device:
        device.compile("typedef int unrelated;")
        (other,) = entries()
        examples(device)
    (entry,) = set(entries()) - {other}
    cache.write(entry.name, cache.read(other.name))
    assert works(kind) and works(kind)
    assert len(builds) == 3
    with open_device(kind) as device:
        for _ in range(2):
            with pytest.raises(errors.LoadFunction):
                examples(device).kernel("absent")
    assert len(builds) == 4


def test_an_entry_that_will_not_load_is_rebuilt(kind, entries, builds):
    assert works(kind)
    (entry,) = entries()
    cache.write(entry.name, cache.read(entry.name).replace(b"\x7fELF", b"\x7fOLD"))
    assert works(kind)
    assert len(builds) == 2


def test_a_cache_that_cannot_be_written_warns_once(kind, monkeypatch, tmp_path, caplog):
    # A file in the folder's place stops root too, where permissions would not.
    (tmp_path / "file").touch()
    monkeypatch.setenv("FAULTBOOK_CACHE_DIR", str(tmp_path / "file"))
    with caplog.at_level(logging.WARNING):
        assert works(kind) and works(kind)
    assert caplog.text.count("FAULTBOOK_CACHE_DIR") == 1


def test_readers_never_see_half_an_entry(monkeypatch, tmp_path, caplog):
    monkeypatch.setenv("FAULTBOOK_CACHE_DIR", str(tmp_path))
    payloads = [bytes([n]) * (200_000 + n) for n in range(4)]

    def write_and_read(n):
        cache.write("entry", payloads[n % 4])
        return cache.read("entry")

    with ThreadPoolExecutor(4) as pool:
        assert all(read in payloads for read in pool.map(write_and_read, range(100)))
    assert [path.name for path in (tmp_path / "kernels").iterdir()] == ["entry"]
    assert not caplog.records


def test_past_its_limit_the_entries_used_longest_ago_go(monkeypatch, tmp_path):
    monkeypatch.setenv("FAULTBOOK_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("FAULTBOOK_CACHE_MIB", "1")
    names = [cache.key(i) for i in range(4)]
    for age, name in enumerate(names[:3]):
        cache.write(name, bytes(300_000))
        os.utime(tmp_path / "kernels" / name, (age, age))
    (tmp_path / "kernels/notes.txt").write_bytes(bytes(2 << 20))
    cache.read(names[0])
    cache.write(names[3], bytes(300_000))
    kept = {path.name for path in tmp_path.glob("kernels/*")}
    assert kept == {names[0], names[2], names[3], "notes.txt"}
    monkeypatch.setenv("FAULTBOOK_CACHE_MIB", "1G")
    with pytest.raises(errors.InvalidSetting, match="FAULTBOOK_CACHE_MIB"):
        cache.write(names[1], b"")
