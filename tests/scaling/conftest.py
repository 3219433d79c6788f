import os
import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack

import pytest

TIMEOUT = 600  # s


def _free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"127.0.0.1:{probe.getsockname()[1]}"


@pytest.fixture(scope="session")
def launch(tmp_path_factory):
    """Runs a script in a folder as some hosts over loopback, and gives each one's `CompletedProcess`.

    The script's arguments are the options that join it, so it runs a command with
    `main([*sys.argv[1:], "sweep", ...])`. It may run many, and then make Python calls, but a failure ends
    the job. A lone host gets no arguments.
    """
    # gRPC would go through a proxy even to loopback.
    environment = {name: value for name, value in os.environ.items() if "_proxy" not in name.lower()}
    environment |= {"JAX_PLATFORMS": "cpu", "XDG_CACHE_HOME": str(tmp_path_factory.mktemp("cache"))}

    def run(script, folder, *, hosts=2, devices=2):
        address, started = _free_address(), []
        with ExitStack() as stack:
            for host in range(hosts):
                joining = ["--coordinator", address, f"--hosts={hosts}", f"--host={host}"]
                # Files, since a host blocked on a full pipe would hold up the other.
                streams = [stack.enter_context(tempfile.TemporaryFile("w+")) for _ in range(2)]
                process = subprocess.Popen(
                    [sys.executable, script, *(joining if hosts > 1 else [])],
                    cwd=folder,
                    env=environment | {"JAX_NUM_CPU_DEVICES": str(devices)},
                    stdout=streams[0],
                    stderr=streams[1],
                )
                stack.callback(process.wait)
                stack.callback(process.kill)
                started.append((process, streams))
            return [
                subprocess.CompletedProcess(process.args, process.wait(TIMEOUT), *map(_text, streams))
                for process, streams in started
            ]

    return run


def _text(stream):
    stream.seek(0)
    return stream.read()
