"""Datasets on a real Dask scheduler, with workers in processes of their own."""

import json
import subprocess
import sys
import time

import pytest
from conftest import cli, need

need("distributed", "pyarrow", "pandas")

from distributed import Client
from store_samples import corpus  # noqa: F401

from firmsight.lab.stores.table import load_table
from firmsight.lab.timing.dataset import load_dataset

ON_LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
TIMING = ["lab", "dataset", "timing", "--programs", "26", "--cc", "zig"]


def wait_for(condition):
    deadline = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.fixture
def cluster(tmp_path):
    """The scheduler's address, and two workers that have folders of their own."""
    processes = []

    def start(*arguments):
        folder = tmp_path / f"process{len(processes)}"
        folder.mkdir()
        command = [sys.executable, "-m", "dask", *arguments, *ON_LOOPBACK]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        note = tmp_path / "scheduler.json"
        start("scheduler", "--port", "0", "--scheduler-file", note)
        wait_for(lambda: note.exists() and note.read_text().endswith("}"))
        address = json.loads(note.read_text())["address"]
        for name in ("first", "second"):
            start("worker", address, "--nthreads", "1", "--no-nanny", "--name", name)
        yield address, processes[1:]
    finally:
        for each in processes:
            each.kill()
            each.wait()


def test_a_timing_dataset_is_the_same_though_a_worker_dies(cluster, tmp_path):
    address, (first, _) = cluster
    with Client(address) as client:
        client.wait_for_workers(2)
        command = [sys.executable, "-m", "firmsight", *TIMING, "--scheduler", address, "-o", tmp_path / "far.parquet"]
        building = subprocess.Popen(command)

        def is_midway(dask_worker):
            return (
                dask_worker.name == "first"
                and dask_worker.state.executed_count >= 2
                and len(dask_worker.state.executing)
            )

        wait_for(lambda: any(client.run(is_midway).values()))
    first.kill()
    assert building.poll() is None
    assert building.wait(300) == 0
    assert cli(*TIMING, "-o", tmp_path / "near.parquet").returncode == 0
    assert load_dataset(tmp_path / "far.parquet") == load_dataset(tmp_path / "near.parquet")


def test_a_table_of_stores_is_the_same_and_is_built_on_the_workers(cluster, corpus):  # noqa: F811
    need("gcc")
    command = ["lab", "dataset", "stores", "--recipes", corpus / "recipes", "--work", corpus / "work"]
    command += ["--level", "O0", "--target", "host"]
    assert cli(*command, "--scheduler", cluster[0], "-o", corpus / "far.parquet").returncode == 0
    assert [each.name for each in (corpus / "work").iterdir()] == ["archives"]
    assert cli(*command, "--jobs", 1, "-o", corpus / "near.parquet").returncode == 0
    assert load_table(corpus / "far.parquet").frame.equals(load_table(corpus / "near.parquet").frame)


def test_an_address_that_is_none_is_refused(tmp_path):
    result = cli(*TIMING, "--scheduler", "nonsense://", "-o", tmp_path / "d.parquet")
    assert result.returncode == 1
    assert result.stderr.count("\n") == 1
    assert "no Dask scheduler" in result.stderr
