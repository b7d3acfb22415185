"""How the simulated GPU is set up, and the text forms of the settings."""

import json
import re
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import NamedTuple, Self

from .architectures import ARCHITECTURES

CHECKS = ("races", "global-races", "uninitialized", "barriers", "shuffles")
ENVIRONMENT_VARIABLE = "FAULTBOOK_SIM_SETTINGS"
MAX_DEVICES = 16


def parse_size(size: int | str) -> int:
    """Bytes, from a number or text such as `512MB` or `1.5GiB`. An `i` makes it binary."""
    found = re.fullmatch(r"(\d+(?:\.\d+)?) ?(?:([KMGT])(I)?)?B?", str(size).upper())
    base = 1024 if found and found[3] else 1000
    value = int(float(found[1]) * base ** " KMGT".index(found[2] or " ")) if found else 0
    if not 0 < value <= 1 << 42:
        raise ValueError(f"memory must be a size from 1 byte to 4TiB, such as 512MiB, not {size!r}")
    return value


def parse_checks(checks: str | Iterable[str]) -> tuple[str, ...]:
    """From names, or from text: `all`, `none` or names with commas."""
    if not isinstance(checks, str):
        return tuple(checks)
    return {"all": CHECKS, "none": ()}.get(checks, tuple(map(str.strip, checks.split(","))))


class Failure(NamedTuple):
    """A status to inject, written OP:STATUS[:NTH[+]]."""

    op: str
    status: int
    nth: int
    onwards: bool

    def __str__(self) -> str:
        return f"{self.op}:{self.status}:{self.nth}{'+' * self.onwards}"

    def applies_to(self, call_number: int) -> bool:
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
