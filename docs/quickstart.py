"""Split a grey-level picture into classes, with a hidden Potts field and unknown class means and noise."""

import argparse
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pymc as pm
from matplotlib import cbook
from matplotlib.figure import Figure
from PIL import Image, ImageOps
from scipy.cluster.vq import kmeans

import pymc_ising as pmi

LONGEST_SIDE = 128
# The noise that the sample photograph gets, in grey levels.
NOISE = 25


def segment(grey, n_classes, coupling, random_seed):
    seen = ~np.isnan(grey)
    spread = grey[seen].std()
    # From poor guesses, two classes can settle on one grey level.
    guesses = np.sort(kmeans(grey[seen], np.linspace(*np.quantile(grey[seen], [0.02, 0.98]), n_classes))[0])
    with pm.Model():
        x = pmi.Potts("x", coupling, n_states=len(guesses), graph=pmi.lattice(grey.shape), dtype="int8")
        # Ordering the means settles which class has which name.
        mu = pm.Normal("mu", guesses, spread, transform=pm.distributions.transforms.ordered)
        sigma = pm.HalfNormal("sigma", spread, initval=spread / n_classes)
        # This is x[seen], in a form that compiles faster.
        pm.Normal("y", mu[x.ravel()[np.flatnonzero(seen)]], sigma, observed=grey[seen])
        print("Compiling, unless an earlier run has, and then sampling.", flush=True)
        # PottsGibbs takes x, and NUTS the rest. PyMC's own checks would test every pixel: `diagnose` is quicker.
        return pm.sample(
            # With more classes, neighbouring means overlap and mix more slowly.
            max(500, 200 * n_classes - 100),
            tune=500,
            chains=2,
            potts_gibbs={"method": "gibbs", "sweeps": 50},
            compute_convergence_checks=False,
            random_seed=random_seed,
        )


def on_white(picture):
    """The grey levels of a picture as it looks on a white page."""
    if picture.mode.startswith(("I", "F")):  # More than 8 bits, where at most one level is transparent.
        grey = np.asarray(picture, float)
        return np.where(grey == picture.info.get("transparency"), 2**16 - 1, grey)
    picture = picture.convert("RGBA")
    opacity = np.asarray(picture.getchannel("A")) / 255
    return opacity * np.asarray(picture.convert("F")) + (1 - opacity) * 255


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
            grey = on_white(ImageOps.exif_transpose(picture))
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
    means = idata["posterior"]["mu"].mean(["chain", "draw"]).values
    alone = np.abs(grey[..., None] - means).argmin(axis=-1)
    draws = idata["posterior"]["x"].values
    likeliest = np.argmax([(draws == number).mean(axis=(0, 1)) for number in range(len(means))], axis=0)
    panels = {
        "Picture": grey,
        "Each pixel classed alone": np.where(np.isnan(grey), np.nan, means[alone]),
        "Posterior, with the Potts prior": means[likeliest],
    }
    darkest, lightest = np.nanquantile(grey, [0.01, 0.99])
    figure = Figure(figsize=(9, 0.4 + 3 * min(grey.shape[0] / grey.shape[1], 2)), layout="constrained")
    for ax, title in zip(figure.subplots(1, 3, subplot_kw={"xticks": [], "yticks": []}), panels, strict=True):
        ax.imshow(panels[title], cmap="gray", vmin=darkest, vmax=lightest, interpolation="nearest")
        ax.set_title(title)
    figure.savefig(path, dpi=100)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("input", nargs="?", type=Path, help="an image or a CSV grid; by default a noisy photograph")
    parser.add_argument("-o", "--output", type=Path, default="quickstart.png", help="the picture to write")
    parser.add_argument("--classes", type=int, default=3, help="how many classes to find")
    parser.add_argument("--coupling", type=float, default=1.2, help="how strongly neighbours agree")
    parser.add_argument("--random-seed", type=int, default=1)
    arguments = parser.parse_args()
    source = arguments.input or Path(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False))
    if not 2 <= arguments.classes <= 127:
        sys.exit("--classes must be from 2 to 127.")
    if not arguments.output.parent.is_dir() or arguments.output.resolve() == source.resolve():
        sys.exit(f"Cannot write {arguments.output}: choose another --output, in a folder that exists.")
    try:
        grey = shrink(read_grey(source))
    except (OSError, ValueError) as error:
        sys.exit(f"Cannot use {source}: {error}")
    if arguments.input is None:
        grey = np.random.default_rng(arguments.random_seed).normal(grey, NOISE)

    # NUTS tries steps that are far too long at first, and refuses them.
    warnings.filterwarnings("ignore", "overflow encountered in dot")
    idata = segment(grey, arguments.classes, arguments.coupling, arguments.random_seed)
    print(pmi.diagnose(idata))
    draw(grey, idata, arguments.output)
    print(f"Saved {arguments.output}")


if __name__ == "__main__":
    main()
