"""Run by libcuda.c in a process started under the command, on its first use of the driver.

It imports the package by its path, as the process may belong to another environment.
"""

if __name__ == "<run_path>":
    import importlib
    import importlib.util
    import sys
    from pathlib import Path

    if sys.version_info < (3, 11):  # noqa: UP036
        raise ImportError("faultbook-sim needs Python 3.11 or later")
    if "faultbook_sim" not in sys.modules:
        init = Path(__file__).parent.with_name("__init__.py")
        spec = importlib.util.spec_from_file_location("faultbook_sim", init)
        if spec is None or spec.loader is None:
            raise ImportError(f"cannot import {init}")
        sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules[spec.name])
    importlib.import_module("faultbook_sim.driver.dispatch").attach()
