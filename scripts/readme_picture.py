"""Takes the README's picture: the page of its example. Needs Chromium on PATH."""

import re
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SITE = """INHERIT: generated/docs/nav.yml
site_name: Shop errors
docs_dir: generated/docs
use_directory_urls: false
theme: {font: false}
markdown_extensions: [pymdownx.superfences, tables]
"""


def main() -> None:
    catalog = re.findall(r"(?ms)^```yaml\n(.*?)^```", (ROOT / "README.md").read_text())[0]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "catalog.yaml").write_text(catalog)
        Path(folder, "mkdocs.yml").write_text(SITE)
        for module, command in ("faultbook", "generate"), ("zensical", "build"):
            subprocess.run([sys.executable, "-m", module, command], cwd=folder, check=True)
        page = Path(folder, "site/errors/OutOfStock.html").as_uri()
        options = "--headless", "--no-sandbox", "--hide-scrollbars", "--window-size=760,800"
        picture = f"--screenshot={ROOT / 'docs/assets/page.png'}"
        subprocess.run(["chromium", *options, picture, page], check=True)


if __name__ == "__main__":
    main()
