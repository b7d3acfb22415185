"""The `faultbook-sim` command."""

import argparse
import os
import signal
import sys
from collections.abc import Sequence
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path
from typing import NoReturn

from .architectures import ARCHITECTURES
from .errors import SimulatorError
from .launcher import shared_files, variables_for
from .options import CHECKS, Options, parse_checks, parse_size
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
        epilog="Compile kernels with -lineinfo, which lets the simulator run their CUBINs and\n"
        "name source lines.\n\n"
        "example:\n  faultbook-sim --fail cuMemAlloc:OUT_OF_MEMORY:3+ -- python train.py",
        formatter_class=argparse.RawDescriptionHelpFormatter,
        allow_abbrev=False,
    )
    add = parser.add_argument
    add("--version", action="version", version=f"%(prog)s {_version()}")
    add(
        "--fail",
        action="append",
        default=[],
        metavar="OP:STATUS[:NTH[+]]",
        help="make the NTH call (default: the first) of the driver's entry point OP return STATUS, "
        "a number or a name; with +, later calls too; may be repeated",
    )
    add(
        "--arch",
        default=Options.arch,
        help=f"the GPU's architecture: {', '.join(ARCHITECTURES)} (default: %(default)s)",
    )
    add(
        "--memory",
        default=f"{Options.memory >> 30}GiB",
        metavar="SIZE",
        help="the memory of each GPU, such as 512MiB (default: %(default)s)",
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
    add(
        "--refuse-cubins",
        action="store_true",
        help="answer every CUBIN with status 209, to test a fallback to PTX",
    )
    add(
        "--checks",
        default="all",
        metavar="LIST",
        help=f"which of {', '.join(CHECKS)} to check, with commas; or all, or none "
        "(default: %(default)s)",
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
    # It imports the whole driver, which a launcher otherwise has no need of.
    from .failures import parse_failure

    return Options(
        arch=arguments.arch,
        memory=parse_size(arguments.memory),
        devices=arguments.devices,
        fail=tuple(map(parse_failure, arguments.fail)),
        seed=arguments.seed,
        refuse_cubins=arguments.refuse_cubins,
        driver_version=arguments.driver_version,
        checks=parse_checks(arguments.checks),
        counters=counters is not None,
        timeout=arguments.timeout,
        trace=arguments.trace,
        launch_file=str(counters.absolute()) if counters else None,
    )


def _stop(status: int, message: str) -> NoReturn:
    say(message)
    sys.exit(status)


def _advice(program: str) -> str:
    if " " in program:
        return "; give each word of the command as an argument of its own, without quotes"
    return f"; try `python {program}`" if program.endswith(".py") else ""


def _start(command: list[str], options: Options) -> NoReturn:
    variables = variables_for(options)
    if options.rule_file:
        report_after_exit(options.rule_file)
    try:
        # Taking this process's place, it needs no signal or status passed on.
        os.execvpe(command[0], command, os.environ | variables)
    except OSError as error:
        status = _NOT_FOUND if isinstance(error, FileNotFoundError) else _CANNOT_RUN
        _stop(status, f"cannot run {command[0]}: {error.strerror}{_advice(command[0])}")


def main(argv: Sequence[str] | None = None) -> NoReturn:
    # Python's own handling would answer Ctrl-C and a closed pipe with a traceback, and would
    # leave the command with two signals ignored.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    parser = _parser()
    arguments = parser.parse_args(argv)
    command = arguments.command[arguments.command[:1] == ["--"] :]
    if not command or not command[0]:
        parser.error("name a command to run after --, as in `faultbook-sim -- python train.py`")
    try:
        options = _options(arguments)
    except ValueError as error:
        parser.error(str(error))
    try:
        with shared_files(options) as options:
            _start(command, options)
    except SimulatorError as error:
        _stop(_CANNOT_START, str(error))
