"""How the simulated GPU is set up, and the text forms of the settings."""

import difflib
import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from .architectures import ARCHITECTURES

CHECKS = ("races", "global-races", "uninitialized", "barriers", "shuffles")
ENVIRONMENT_VARIABLE = "FAULTBOOK_SIM_SETTINGS"
MAX_DEVICES = 16
_ERROR_PREFIX = "CUDA_ERROR_"


def parse_size(size: int | str) -> int:
    """Bytes, from a number or from text such as `512M`, `1.5GiB` or `2GB`. Units are binary."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])I?)?B?", str(size).upper())
    value = int(float(found[1]) * 1024 ** " KMGT".index(found[2] or " ")) if found else 0
    if not 0 < value <= 1 << 42:
        raise ValueError(f"memory must be a size from 1 byte to 4T, such as 512M, not {size!r}")
    return value


def parse_checks(checks: str | Iterable[str]) -> tuple[str, ...]:
    """From names, or from text: `all`, `none` or names with commas."""
    if not isinstance(checks, str):
        return tuple(checks)
    return {"all": CHECKS, "none": ()}.get(checks, tuple(map(str.strip, checks.split(","))))


def _suggest(word: str, choices: Iterable[str], otherwise: str) -> str:
    near = difflib.get_close_matches(word, list(choices), n=1, cutoff=0.75)
    return f"did you mean {near[0]}?" if near else otherwise


def _parse_status(text: str) -> int:
    from .driver.names import status_names

    if text.isdigit():
        return int(text)
    numbers = {name.removeprefix(_ERROR_PREFIX): n for n, name in status_names().items()}
    name = text.upper().removeprefix(_ERROR_PREFIX)
    if name not in numbers:
        advice = _suggest(name, numbers, "give a number, or a name such as OUT_OF_MEMORY")
        raise ValueError(f"{text} is not a driver status; {advice}")
    return numbers[name]


class Failure(NamedTuple):
    """A status to inject, written OP:STATUS[:NTH[+]]."""

    op: str
    status: int
    nth: int
    onwards: bool

    @classmethod
    def parse(cls, text: str) -> Self:
        from .driver.names import entry_point_names

        found = re.fullmatch(r"(\w+?)(?:_v\d)?:(\w+)(?::(\d+)(\+?))?", text, re.ASCII)
        if not found:
            raise ValueError(f"{text!r} is not OP:STATUS[:NTH[+]], as in cuMemAlloc:2:3+")
        op, status, nth, onwards = found.groups()
        if op not in (ops := entry_point_names(op)):
            advice = _suggest(op, ops, "--trace prints those that a program calls")
            raise ValueError(f"{op} is not a driver entry point; {advice}")
        if not 0 < (number := _parse_status(status)) < 2**31:
            raise ValueError(f"the status in {text!r} must be from 1 to {2**31 - 1}")
        if nth and not int(nth):
            raise ValueError(f"calls are counted from 1, so {text!r} would never fail")
        return cls(op, number, int(nth or 1), bool(onwards))

    def __str__(self) -> str:
        return f"{self.op}:{self.status}:{self.nth}{'+' * self.onwards}"

    def strikes(self, call_number: int) -> bool:
        return call_number >= self.nth if self.onwards else call_number == self.nth


@dataclass(frozen=True, kw_only=True)
class Options:
    arch: str = "sm_90"
    memory: int = 16 << 30
    devices: int = 1
    fail: tuple[Failure, ...] = ()
    seed: int | None = None
    refuse_cubins: bool = False
    driver_version: str | None = None
    checks: tuple[str, ...] = CHECKS
    counters: bool = False
    timeout: float | None = None
    trace: bool = False
    # The processes of one run share these files.
    rule_file: str | None = None
    launch_file: str | None = None

    def __post_init__(self) -> None:
        if self.arch not in ARCHITECTURES:
            raise ValueError(f"arch must be one of {', '.join(ARCHITECTURES)}, not {self.arch!r}")
        if not 0 <= self.devices <= MAX_DEVICES:
            raise ValueError(f"devices must be from 0 to {MAX_DEVICES}, not {self.devices}")
        if unknown := [check for check in self.checks if check not in CHECKS]:
            raise ValueError(f"{unknown[0]!r} is not one of the checks: {', '.join(CHECKS)}")
        version = self.driver_version
        if version is not None and not re.fullmatch(r"1[2-9]\.[0-9]", str(version)):
            raise ValueError(
                f"the driver version must be 12.0 or later, as MAJOR.MINOR, not {version!r}"
            )
        if self.timeout is not None and not self.timeout > 0:
            raise ValueError(
                f"the timeout must be a positive number of seconds, not {self.timeout}"
            )

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> Self:
        values = json.loads(text)
        values["fail"] = tuple(Failure(*failure) for failure in values["fail"])
        return cls(**values)
