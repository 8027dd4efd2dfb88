"""Run the examples that draw, and save their pictures in docs/images."""

import runpy
from pathlib import Path

import matplotlib.pyplot as plt
from PIL import Image

ROOT = Path(__file__).resolve().parents[1]

plt.switch_backend("agg")
for script in sorted((ROOT / "examples").glob("*.py")):
    if "plt.show()" in script.read_text(encoding="utf-8"):
        runpy.run_path(str(script), run_name="__main__")
        path = ROOT / "docs" / "images" / f"{script.stem}.png"
        plt.savefig(path, dpi=90)
        with Image.open(path) as picture:  # A palette makes the file a third of the size.
            picture.convert("RGB").quantize(method=Image.Quantize.MAXCOVERAGE).save(path)
        plt.close("all")
