"""Take the README's pictures, from a real run of the demo and a real report."""

import os
import subprocess
import sys
import tempfile
from io import StringIO
from pathlib import Path

from rich.console import Console
from rich.terminal_theme import MONOKAI
from rich.text import Text

HERE = Path(__file__).resolve().parent
SHOP = HERE.parent.parent / "examples/shop.py"
DQWATCH = [sys.executable, "-m", "dqwatch.monitor"]
COLUMNS = 116


def photograph(page: Path, name: str, width: int, height: int) -> None:
    """Write the top of a page as a picture beside this file."""
    flags = ["--headless", "--hide-scrollbars", "--disable-background-networking", f"--window-size={width},{height}"]
    flags += ["--no-sandbox"] * (os.geteuid() == 0)
    subprocess.run(["chromium", *flags, f"--screenshot={HERE / name}", page.as_uri()], check=True, capture_output=True)


def demo(folder: Path) -> None:
    """The demo's last screen, from the sentence that says what it watches."""
    terminal = os.environ | {"FORCE_COLOR": "1", "TTY_INTERACTIVE": "0", "COLUMNS": str(COLUMNS), "TERM": "xterm"}
    lines = subprocess.check_output([*DQWATCH, "demo"], env=terminal, text=True).splitlines()
    first = next(at for at, line in enumerate(lines) if "Watching new orders" in line)
    console = Console(record=True, width=COLUMNS, file=StringIO())
    console.print(Text.from_ansi("\n".join(lines[first:])))
    (folder / "demo.html").write_text(console.export_html(theme=MONOKAI))
    photograph(folder / "demo.html", "demo.png", 1135, 375)


def report(folder: Path) -> None:
    """The report of the README's example."""
    for name, words in {"clean.jsonl": ["clean", "3000"], "new.jsonl": ["spoilt", "5000"]}.items():
        (folder / name).write_bytes(subprocess.check_output([sys.executable, SHOP, *words]))
    subprocess.run([*DQWATCH, "train", "clean.jsonl", "--out", "orders.dqw"], cwd=folder, check=True)
    subprocess.run([*DQWATCH, "check", "orders.dqw", "new.jsonl", "--report", "report.html"], cwd=folder)
    photograph(folder / "report.html", "report.png", 1000, 900)


with tempfile.TemporaryDirectory() as scratch:
    demo(Path(scratch))
    report(Path(scratch))
