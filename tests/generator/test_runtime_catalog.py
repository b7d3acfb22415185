"""What the runtime relies on in this repository's own catalog."""

import json
from pathlib import Path

import pytest

import faultbook_errors as errors
from faultbook.catalog.load import load
from faultbook.catalog.messages import placeholders

POISONING = {214, 220, 226, 700, 702, 709, 710, 714, 715, 716, 717, 718, 719, 721, 810, 911}
BOUNDARIES = {
    "general": (errors.general(), errors.CudaError),
    "opening": (errors.opening(ordinal=1), errors.CudaError),
    "allocating": (errors.allocating(requested=8), errors.CudaError),
    "transferring": (errors.transferring(), errors.CopyFailed),
    "compiling": (errors.compiling(module="m"), errors.CompilationFailed),
    "looking_up": (errors.looking_up(name="k", module="m"), errors.LoadFunction),
    "launching": (errors.launching(kernel="k"), errors.ExecutionFailed),
}


@pytest.mark.parametrize("name", BOUNDARIES)
def test_every_status_at_every_driver_boundary(name):
    boundary, ordinary = BOUNDARIES[name]
    special = dict.fromkeys(POISONING, errors.DevicePoison) | {2: errors.OutOfMemory}
    if name == "opening":
        special |= dict.fromkeys((100, 101), errors.DeviceUnavailable)
    for status in range(1, 1001):
        with pytest.raises(errors.BackendFailure) as caught, errors.backend(), boundary:
            errors.checked("cuCall", status)
        assert type(caught.value.__cause__) is special.get(status, ordinary)
        assert caught.value.poisoned is (status in POISONING)


def test_the_status_names_are_nvidias():
    driver = pytest.importorskip("cuda.bindings.driver")
    nvrtc = pytest.importorskip("cuda.bindings.nvrtc")
    tables = {errors.DriverError: driver.CUresult, errors.NvrtcError: nvrtc.nvrtcResult}
    for cls, statuses in tables.items():
        names = {errors.status_name(cls("op", int(each))): each.name for each in statuses}
        # The bindings may be newer than the table.
        names.pop(None, None)
        assert list(names) == list(names.values())
        assert len(names) > 10


def test_every_error_has_a_code_a_doc_and_help_and_shows_its_required_fields():
    for cls in load(Path(__file__).parents[2] / "catalog.yaml").errors:
        assert cls.code and cls.doc and cls.settings.get("help"), cls.name
        required = {field.name for field in cls.fields if field.required}
        assert required <= set(placeholders(cls.message)), cls.name


def test_no_page_shows_a_made_up_value():
    catalog = load(Path(__file__).parents[2] / "catalog.yaml")
    assert [cls.label for cls in catalog.raisable if cls.made_up] == []


@pytest.mark.parametrize("status", sorted(POISONING | {1, 2, 100, 209, 222, 701, 999}))
def test_the_statuses_that_users_meet_say_what_they_mean(status):
    listing = json.loads(Path(errors.__file__).with_name("errors.json").read_text())
    (driver,) = (table for table in listing["statuses"] if table["name"] == "driver")
    (row,) = (row for row in driver["values"] if row["status"] == status)
    assert row["doc"]
