"""Saves into the given folder that fail at many points. `test_draws.py` runs this."""

import errno
import resource
import signal
import sys
from pathlib import Path

import numpy as np
import pytest
import xarray as xr

import pymc_ising as pmi
from pymc_ising._compat import inference_data
from pymc_ising._storage.replacing import _SpillingFile

path = Path(sys.argv[1], "saved")
values = np.random.default_rng(0).random((2, 100, 50))
draws = inference_data({"posterior": xr.Dataset({"b": (("chain", "draw", "i"), values)}, {"i": [*"ab" * 25]})})
model = pmi.RBMModel(values[0])
write = _SpillingFile.write
limits = resource.getrlimit(resource.RLIMIT_FSIZE)
signal.signal(signal.SIGINT, signal.default_int_handler)
signal.signal(signal.SIGTERM, lambda *_: sys.exit())


def fails(saved, kind):
    path.write_bytes(b"old")
    with pytest.raises(kind) as caught:
        pmi.save(saved, path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == b"old"
    return caught.value


def signalling(number, after):
    def interrupted(file, data):
        if file.tell() + len(data) > after:
            signal.raise_signal(number)
        return write(file, data)

    return interrupted


for saved in (model, draws):
    pmi.save(saved, path)
    whole = path.read_bytes()
    for size in np.geomspace(3, len(whole) - 1, 12).astype(int).tolist():
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        assert fails(saved, OSError).errno == errno.EFBIG
    resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    for number, kind in ((signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)):
        for size in (0, len(whole) // 2):
            _SpillingFile.write = signalling(number, size)
            fails(saved, kind)
    _SpillingFile.write = write

assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
pmi.save(draws, path)
assert (pmi.load(path)["posterior"]["b"] == values).all()
print("alive")
