import io
import json
import os
import pickle
import zipfile

import numpy as np
import pytest

import pymc_ising as pmi

from ..oracle import random_rbm
from .test_round_trip import assert_same_model

MODEL = random_rbm(3, 2)


@pytest.fixture
def path(tmp_path):
    pmi.save(MODEL, tmp_path / "model.npz")
    return tmp_path / "model.npz"


def rewrite(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(path, "w") as archive:
        for member, content in members.items():
            archive.writestr(member, content)


def edit_manifest(path, **changes):
    rewrite(path, "manifest.json", lambda text: json.dumps(json.loads(text) | changes))


def npy(array):
    buffer = io.BytesIO()
    np.save(buffer, array)
    return buffer.getvalue()


def test_numpy_alone_reads_the_arrays(path):
    with np.load(path, allow_pickle=False) as archive:
        np.testing.assert_array_equal(archive["W"], MODEL.W)


def test_equal_objects_give_equal_files(path):
    pmi.save(pmi.load(path), path.with_name("copy"))
    assert path.with_name("copy").read_bytes() == path.read_bytes()


def test_a_file_cut_off_anywhere_is_refused(path):
    whole = path.read_bytes()
    for length in range(0, len(whole), 3):
        path.write_bytes(whole[:length])
        with pytest.raises(ValueError, match="cut off or damaged"):
            pmi.load(path)


def test_no_damaged_byte_gives_another_model(path):
    whole, refused = path.read_bytes(), 0
    for place in range(len(whole)):
        path.write_bytes(whole[:place] + bytes([whole[place] ^ 0x15]) + whole[place + 1 :])
        try:
            loaded = pmi.load(path)
        except ValueError:
            refused += 1
        else:
            assert_same_model(loaded, MODEL)
    assert refused > len(whole) / 2


def test_foreign_files_are_refused(path):
    archive = io.BytesIO()
    np.savez(archive, W=MODEL.W)
    for content in (b"a,b\n0,1\n", pickle.dumps(MODEL), npy(MODEL.W), archive.getvalue()):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a pymc-ising file"):
            pmi.load(path)


def test_a_newer_format_asks_for_an_upgrade(path):
    edit_manifest(path, version=3)
    with pytest.raises(ValueError, match=r"version 3, newer .* Upgrade"):
        pmi.load(path)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (np.array([{}], dtype=object), "not numbers"),
        (np.full((3, 2), np.nan), "must be finite"),
        (np.zeros((4, 2)), "shape"),
    ],
)
def test_arrays_are_checked_and_never_unpickled(path, content, cause):
    rewrite(path, "W.npy", lambda _: npy(content))
    with pytest.raises(ValueError, match=f"damaged.*{cause}"):
        pmi.load(path)


def test_an_unknown_kind_is_named(path):
    edit_manifest(path, kind="HeisenbergModel")
    with pytest.raises(ValueError, match="HeisenbergModel"):
        pmi.load(path)


@pytest.mark.parametrize("failure", [OSError("No space left on device"), KeyboardInterrupt()])
def test_a_failed_write_leaves_the_old_file_and_no_litter(path, monkeypatch, failure):
    def fail(_):
        raise failure

    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        pmi.save(random_rbm(5, 5), path)
    assert list(path.parent.iterdir()) == [path]
    assert_same_model(pmi.load(path), MODEL)


def test_absent_files_and_folders_are_named(tmp_path):
    with pytest.raises(FileNotFoundError, match="nowhere"):
        pmi.load(tmp_path / "nowhere")
    with pytest.raises(FileNotFoundError, match="nowhere"):
        pmi.save(MODEL, tmp_path / "nowhere" / "model")
    with pytest.raises(IsADirectoryError):
        pmi.save(MODEL, tmp_path)


@pytest.mark.skipif(os.name != "posix", reason="needs links and permission bits")
def test_saving_over_a_link_keeps_the_link_and_the_permissions(path):
    path.chmod(0o600)
    (link := path.with_name("latest")).symlink_to(path)
    pmi.save(random_rbm(5, 5), link)
    assert link.is_symlink()
    assert (pmi.load(path).n_hidden, path.stat().st_mode & 0o777) == (5, 0o600)
