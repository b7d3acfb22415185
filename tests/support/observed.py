"""Recording which errors leave which functions while tests run, and holding `raises` to that.

An error's traceback is read as the error is destroyed, which slows no test and keeps nothing alive.
Run as a script, with a folder of records and the output of `faultbook raises --json`, it compares.
"""

import dis
import json
import os
import sys
from itertools import pairwise
from pathlib import Path

LEAST_SHARE = 0.9
_RAISE, _YIELD = dis.opmap["RAISE_VARARGS"], dis.opmap["YIELD_VALUE"]


def record(root, package, folder, tests):
    """Note the functions of `package` that errors below the class `root` leave."""
    folder.mkdir(parents=True, exist_ok=True)
    # Opened now, since a test may limit what this process can open or write.
    file = os.open(folder / f"{os.getpid()}.txt", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    seen = set()

    def note(error):
        # A case is an attribute of its error, and counts as that.
        kind = type(error)
        name = (kind.__base__ if kind in vars(kind.__base__).values() else kind).__name__
        for frame in _frames_left(error.__traceback__, str(tests)):
            function = f"{frame.f_globals.get('__name__')}.{frame.f_code.co_qualname}"
            line = f"{function.replace('.<locals>', '')} {name}\n"
            if line.startswith(f"{package}.") and line not in seen:
                seen.add(line)
                os.write(file, line.encode())

    root.__del__ = note


def _frames_left(trace, tests):
    """From the inside out, up to a test's own code: what a test raises, no source can show."""
    steps = []
    while trace:
        steps.append((trace.tb_frame, trace.tb_frame.f_code.co_code[trace.tb_lasti]))
        trace = trace.tb_next
    for (_, outer), (frame, inner) in reversed([*pairwise(steps)]):
        if frame.f_code.co_filename.startswith(tests):
            return
        # A frame that caught the error is followed by one that raised it again or threw it in.
        if outer not in (_RAISE, _YIELD) and inner != _YIELD:
            yield frame


def compare(folder, functions):
    """Print how well the inferred sets hold the observed ones, and say if that is well enough."""
    lines = {line for path in folder.glob("*.txt") for line in path.read_text().splitlines()}
    pairs = {(name, error) for name, error in map(str.split, lines) if name in functions}
    missed = sorted(pair for pair in pairs if pair[1] not in functions[pair[0]]["raises"])
    wrong = [pair for pair in missed if functions[pair[0]]["complete"]]
    for name, error in wrong:
        print(f"{name} is marked complete, but was seen to raise {error}")
    if not pairs:
        print(f"{folder} holds no errors of these functions")
        return False
    raising = {name for name, _ in pairs}
    share = 1 - len(missed) / len(pairs)
    size = sum(len(functions[name]["raises"]) for name in raising) / len(pairs)
    print(f"{len(raising)} functions were seen to raise, in {len(pairs)} pairs with an error.")
    print(f"The inferred sets hold {share:.1%} of those, and are {size:.1f} times as large.")
    return not wrong and share >= LEAST_SHARE


if __name__ == "__main__":
    sys.exit(not compare(Path(sys.argv[1]), json.load(sys.stdin)["functions"]))
