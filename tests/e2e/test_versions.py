"""Files of every format version are read whole. Newer ones are refused, and left untouched."""
import contextlib
import json
import lzma
import os
import shutil
import sqlite3

import pytest

import fleet
import versions

FOLDERS = sorted(versions.FOLDER.glob("stream-*"))
NEWER = 999
every_version = pytest.mark.parametrize("folder", FOLDERS, ids=lambda folder: folder.name)


def expected(folder):
    return json.loads(lzma.decompress((folder / "contents.json.xz").read_bytes()))


def unpack_archive(folder, target):
    target.mkdir()
    for packed in folder.glob("*.db.xz"):
        (target / packed.stem).write_bytes(lzma.decompress(packed.read_bytes()))
    return target


def snapshot(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def make_newer(path):
    content = path.read_bytes()
    path.write_bytes(content[:6] + NEWER.to_bytes(2, "big") + content[8:])


def test_todays_versions_have_their_files(aggregator):
    assert versions.FOLDER / versions.current_name(aggregator) in FOLDERS


@every_version
def test_a_recording_is_read_whole(folder):
    contents = versions.contents("-i", folder / "recording.kvmf")
    assert contents == expected(folder)["recording"]
    assert all(contents[event] for event in versions.EVENTS)


@every_version
def test_a_spool_is_delivered_whole(folder, processes, aggregator, tmp_path):
    spool = shutil.copytree(folder / "spool", tmp_path / "spool")
    assert versions.deliver(processes, aggregator, spool, tmp_path).wait() == 0
    contents = versions.spool_contents(aggregator)
    assert contents == expected(folder)["spool"]
    assert contents["vmexit"] and contents["vmexit gaps"][0]["kind"] == "spool-dropped"


@every_version
def test_an_archive_is_read_whole_and_knows_what_it_has(folder, processes, authority, tmp_path):
    data = unpack_archive(folder, tmp_path / "archive")
    aggregator = fleet.Aggregator(processes, authority, data).start()
    imported = fleet.run("kvmfleet", "import", folder / "recording.kvmf", "--as", "imported",
                         *aggregator.source("operator"))
    assert " 0 new intervals" in imported.stdout
    assert versions.archive_contents(aggregator) == expected(folder)["archive"]


def test_a_newer_recording_is_refused(aggregator, replay, kvmfleet, tmp_path):
    path = shutil.copy(FOLDERS[-1] / "recording.kvmf", tmp_path / "newer.kvmf")
    make_newer(path)
    before = path.read_bytes()
    agent = replay("a", path)
    assert agent.wait() == 1
    for message in (agent.log(), kvmfleet("report", "-i", path, status=1).stderr,
                    kvmfleet("import", path, *aggregator.source("operator"), status=1).stderr):
        assert "newer.kvmf" in message and f"format version {NEWER}" in message
    assert path.read_bytes() == before


@pytest.mark.parametrize("pattern", ["*.segment", "losses"])
def test_a_newer_spool_is_refused(processes, aggregator, tmp_path, pattern):
    spool = shutil.copytree(FOLDERS[-1] / "spool", tmp_path / "spool")
    path = max(spool.glob(pattern))
    make_newer(path)
    before = snapshot(spool)
    agent = versions.deliver(processes, aggregator, spool, tmp_path)
    assert agent.wait() == 1
    assert f"{path.name} has format version {NEWER}" in agent.log()
    assert snapshot(spool) == before


@pytest.mark.parametrize("name", ["archive", "registry"])
def test_a_newer_archive_is_refused(authority, kvmfleet, tmp_path, name):
    data = unpack_archive(FOLDERS[-1], tmp_path / "archive")
    with contextlib.closing(sqlite3.connect(data / f"{name}.db")) as database:
        database.execute(f"PRAGMA user_version = {NEWER}")
    before = (data / f"{name}.db").read_bytes()
    for message in (
            fleet.run("kvmfleet-aggregator", "--listen", "127.0.0.1:0", "--data", data, "--config",
                      os.devnull, "--identity", authority.identity("aggregator"), status=1).stderr,
            kvmfleet("backup", data, tmp_path / "backup", status=1).stderr):
        assert f"the {name} has format version {NEWER}" in message
    assert (data / f"{name}.db").read_bytes() == before
