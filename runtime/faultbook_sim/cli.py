"""The `faultbook-sim` command."""

import argparse
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NoReturn

from .architectures import ARCHITECTURES
from .errors import SimulatorError
from .launcher import become, shared_files, variables_for
from .options import CHECKS, Failure, Options, parse_size
from .terminal import say
from .watcher import report_after_exit

# As env(1) and timeout(1) have them, to stand apart from the command's own statuses.
_CANNOT_START, _CANNOT_RUN, _NOT_FOUND = 125, 126, 127


def _version() -> str:
    try:
        return version("faultbook")
    except PackageNotFoundError:
        return "(not installed)"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="faultbook-sim",
        usage="%(prog)s [OPTION]... -- COMMAND...",
        description="Run a cuda-python program, and its child processes, on a simulated GPU.",
        epilog="Example: faultbook-sim --fail cuMemAlloc:2:3+ -- python train.py",
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"%(prog)s {_version()}")
    add(
        "--fail",
        action="append",
        default=[],
        metavar="OP:STATUS[:NTH[+]]",
        help="make the NTH call of OP (default: the first) return STATUS, with + later ones too",
    )
    add("--arch", default=Options.arch, help=f"{', '.join(ARCHITECTURES)} (default: %(default)s)")
    add(
        "--memory",
        default=f"{Options.memory >> 30}G",
        metavar="SIZE",
        help="of each device (default: %(default)s)",
    )
    add(
        "--devices",
        type=int,
        default=Options.devices,
        metavar="N",
        help="how many GPUs there are (default: %(default)s)",
    )
    add(
        "--driver-version",
        metavar="X.Y",
        help="the CUDA version of the driver, which then refuses newer PTX",
    )
    add("--refuse-cubins", action="store_true", help="answer every CUBIN with status 209")
    add(
        "--checks",
        default=",".join(CHECKS),
        metavar="LIST",
        help=f"which of {', '.join(CHECKS)} to check, with commas, or none (default: all)",
    )
    add("--seed", type=int, metavar="N", help="shuffle the order of threads, blocks and streams")
    add(
        "--timeout",
        type=float,
        metavar="SECONDS",
        help="end a kernel that runs longer, with status 702",
    )
    add(
        "--counters",
        type=Path,
        metavar="FILE",
        help="write each launch's memory traffic to FILE, as JSON lines",
    )
    add("--trace", action="store_true", help="print each driver call, and why it failed")
    add("command", nargs=argparse.REMAINDER, help=argparse.SUPPRESS)
    return parser


def _options(arguments: argparse.Namespace) -> Options:
    counters: Path | None = arguments.counters
    return Options(
        arch=arguments.arch,
        memory=parse_size(arguments.memory),
        devices=arguments.devices,
        fail=tuple(map(Failure.parse, arguments.fail)),
        seed=arguments.seed,
        refuse_cubins=arguments.refuse_cubins,
        driver_version=arguments.driver_version,
        checks=() if arguments.checks == "none" else tuple(arguments.checks.split(",")),
        counters=counters is not None,
        timeout=arguments.timeout,
        trace=arguments.trace,
        launch_file=str(counters.absolute()) if counters else None,
    )


def _stop(status: int, message: str) -> NoReturn:
    say(message)
    sys.exit(status)


def _start(command: list[str], options: Options) -> NoReturn:
    variables = variables_for(options)
    if options.rule_file:
        report_after_exit(options.rule_file)
    try:
        become(command, variables)
    except OSError as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        _stop(status, f"cannot run {command[0]}: {error.strerror}")


def main(argv: Sequence[str] | None = None) -> NoReturn:
    parser = _parser()
    arguments = parser.parse_args(argv)
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command or not command[0]:
        parser.error("name a command to run after --")
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # no traceback for Ctrl-C
    try:
        options = _options(arguments)
    except ValueError as error:
        parser.error(str(error))
    try:
        with shared_files(options) as options:
            _start(command, options)
    except SimulatorError as error:
        _stop(_CANNOT_START, str(error))
