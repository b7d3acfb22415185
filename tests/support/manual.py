import re

from .devices import ROOT, python


def blocks(page, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", (ROOT / page).read_text())


def run_examples(page, folder, **options):
    """Run each Python block of a page as a script in `folder`, and give what each prints."""
    printed = []
    for block in blocks(page, "python"):
        script = folder / "example.py"
        script.write_text(f"import os; os.chdir({str(folder)!r})\n{block}")
        done = python(script, **options)
        assert done.returncode == 0, block + done.stderr
        printed.append(done.stdout)
    assert printed
    return printed
