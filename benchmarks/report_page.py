"""How soon the HTML report of a firmware with 2,000 functions opens. It needs arm-none-eabi-gcc and Chromium."""

import shutil
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from playwright.sync_api import sync_playwright
from whole_firmware import FUNCTIONS_IN_A_FILE, HERE, link, source_file
from workloads import best_seconds

from firmsight.report.formatting import table

FUNCTIONS = 2000


def build(folder):
    sources = [folder / f"part{number}.c" for number in range(FUNCTIONS // FUNCTIONS_IN_A_FILE)]
    for number, source in enumerate(sources):
        source.write_text(source_file(number))
    calls = "".join(f"unsigned part{n}(unsigned); x = part{n}(x);\n" for n in range(len(sources)))
    (folder / "all.c").write_text(
        f"volatile unsigned state[8];\nunsigned all(void) {{ unsigned x = 1;\n{calls}return x; }}"
    )
    return link("cortex-m4", folder / "large.elf", HERE / "ticking.c", folder / "all.c", *sources)


def seconds_to_open(playwright, path, sign):
    """In a new browser each time, so that nothing is cached."""
    with playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
        page = browser.new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        page.wait_for_selector(sign, state="attached")
        page.evaluate("new Promise((drawn) => requestAnimationFrame(() => setTimeout(drawn)))")
        return time.perf_counter() - start


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        image = build(Path(name))
        page = Path(name, "report.html")
        empty_page = Path(name, "empty.html")
        empty_page.write_text("<body>")
        theirs = min(seconds_to_open(playwright, empty_page, "body") for _ in range(3))
        rows = []
        for command in (["time", "--call", "all"], ["stores", "--measure", "--call", "all"], ["blocks"]):
            making = [sys.executable, "-m", "firmsight", *command, image, "--format", "html", "-o", page]
            made = best_seconds(partial(subprocess.run, making, check=True), tries=1)
            ours = min(seconds_to_open(playwright, page, "#flame button") for _ in range(3))
            size = f"{page.stat().st_size / 1e6:.0f} MB"
            rows.append((f"{ours:.2f} s", f"{ours / theirs:.1f}x", size, f"{made:.0f} s", command[0]))
    print("\n".join(table(("to open", "of an empty page", "size", "to make", "command"), rows)))
