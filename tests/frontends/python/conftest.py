"""The tests use only loopback or the emulated EFA, and ctest and `./dev python` give them a network namespace."""

import os
import subprocess
import sys
import textwrap
from pathlib import Path
from types import SimpleNamespace

import pytest
from support import Other

import farside

ON_EFA = "EFA_HOST_NICS" in os.environ
if not ON_EFA:
    os.environ["FARSIDE_RAILS"] = "lo"
    os.environ["FARSIDE_LIBFABRIC"] = "none"  # it takes long to load
os.environ.setdefault("NIXL_PLUGIN_DIR", str(Path(farside.__file__).parent))


@pytest.fixture(params=["ofi"] if ON_EFA else ["auto", "tcp"])
def transport(request, monkeypatch):
    monkeypatch.setenv("FARSIDE_TRANSPORT", request.param)
    return request.param


@pytest.fixture
def pair(transport):
    """Two engines in this process."""
    near, far = farside.Engine(), farside.Engine()
    return SimpleNamespace(near=near, far=far, peer=near.add_peer(far.address), stream=near.new_stream())


@pytest.fixture
def other():
    """Starts processes, and kills them afterwards."""
    started = []

    def start(code, **environment):
        started.append(Other(code, environment))
        return started[-1]

    yield start
    for each in started:
        each.kill()


@pytest.fixture
def script():
    """Runs a whole program, which must end well and in silence. Returns what it prints."""

    def run(code, status=0):
        command = [sys.executable, "-W", "ignore", "-c", textwrap.dedent(code)]
        done = subprocess.run(command, capture_output=True, text=True, timeout=120)
        assert (done.returncode, done.stderr) == (status, "")
        return done.stdout

    return run
