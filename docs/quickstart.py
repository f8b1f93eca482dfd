"""Split a grey-level picture into two classes, with a hidden Ising field and unknown class means and noise."""

import argparse
import sys
from pathlib import Path

import arviz as az
import numpy as np
import pandas as pd
import pymc as pm
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps

import pymc_ising as pmi

LONGEST_SIDE = 128


def segment(grey, coupling, random_seed):
    seen = ~np.isnan(grey)
    image = (grey - grey[seen].mean()) / grey[seen].std()
    with pm.Model(coords={"class": ["dark", "light"]}):
        x = pmi.Ising("x", J=coupling, graph=pmi.lattice(image.shape), dtype="int8")
        # Ordering the means settles which class is called +1.
        mu = pm.Normal("mu", [-1, 1], 1, dims="class", transform=pm.distributions.transforms.ordered)
        sigma = pm.HalfNormal("sigma")
        pm.Normal("y", mu[(x[seen] + 1) // 2], sigma, observed=image[seen])
        # IsingGibbs takes x, and NUTS the rest. PyMC's own checks would test every pixel: `diagnose` is quicker.
        return pm.sample(
            500,
            tune=500,
            chains=4,
            ising_gibbs={"method": "gibbs", "sweeps": 50},
            compute_convergence_checks=False,
            random_seed=random_seed,
        )


def read_grey(path):
    """Grey levels as floats, with NaN for an empty cell of a CSV grid."""
    if path.suffix.lower() == ".csv":
        cells = pd.read_csv(path, header=None)
        try:
            grey = cells.to_numpy(float)
        except ValueError as error:
            raise ValueError(f"{error}. The grid must hold comma-separated numbers and no header.") from error
        if grey.shape[1] > 4 and (np.diff(grey[0, 1:]) == 1).all() and grey[0, 1] in (0, 1, 2):
            raise ValueError("The first row numbers the columns. Save the grid without a header or an index.")
    else:
        with Image.open(path) as picture:
            grey = np.asarray(ImageOps.exif_transpose(picture).convert("F"), float)
    levels = np.unique(grey[~np.isnan(grey)])
    if len(levels) < 3 or not np.isfinite(levels).all():
        raise ValueError("Means and noise can be learnt only from three or more grey levels, all finite.")
    return grey


def shrink(grey):
    """Average blocks of pixels, so that any picture takes about as long."""
    block = -(-max(grey.shape) // LONGEST_SIDE)
    if block == 1:
        return grey
    small = pd.DataFrame(grey)
    for _ in range(2):
        small = small.groupby(np.arange(len(small)) // block).mean().T
    print(f"Averaged blocks of {block} x {block} pixels: the field is {small.shape[0]} x {small.shape[1]}.")
    return small.to_numpy()


def draw(grey, idata, path):
    figure = Figure(figsize=(9, 4.5), layout="constrained")
    left, right = figure.subplots(1, 2, subplot_kw={"xticks": [], "yticks": []})
    left.imshow(grey, cmap="gray")
    left.set_title("Input")
    chances = (idata["posterior"]["x"] > 0).mean(["chain", "draw"])
    figure.colorbar(right.imshow(chances, cmap="cividis", vmin=0, vmax=1), shrink=0.8)
    right.set_title("Posterior probability of the light class")
    figure.savefig(path, dpi=120)


def main():
    photograph = cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", type=Path, default=photograph, help="an image, or a CSV grid of numbers")
    parser.add_argument("-o", "--output", type=Path, default="quickstart.png", help="the picture to write")
    parser.add_argument("--coupling", type=float, default=0.6, help="how strongly neighbours agree")
    parser.add_argument("--random-seed", type=int, default=1)
    arguments = parser.parse_args()
    if not arguments.output.parent.is_dir() or arguments.output.resolve() == Path(arguments.input).resolve():
        sys.exit(f"Cannot write {arguments.output}: choose another --output, in a folder that exists.")
    try:
        grey = shrink(read_grey(Path(arguments.input)))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot use {arguments.input}: {error}")

    idata = segment(grey, arguments.coupling, arguments.random_seed)
    with pd.option_context("display.max_columns", None, "display.width", 120):
        print(az.summary(idata, var_names=["mu", "sigma"]))
    print(pmi.diagnose(idata))
    draw(grey, idata, arguments.output)
    print(f"Saved {arguments.output}")


if __name__ == "__main__":
    main()
