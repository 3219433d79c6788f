import json
import os
from unittest import mock

import pytest

from benchmarks import __main__ as runner
from benchmarks import records


@pytest.fixture(autouse=True)
def own_environment(monkeypatch, tmp_path):
    monkeypatch.setattr(records, "RECORDED", tmp_path / "recorded")
    with mock.patch.dict(os.environ):
        yield


def test_a_failure_stops_no_other_benchmark(monkeypatch, tmp_path, capfd):
    monkeypatch.setattr(records, "benchmarks", lambda: dict.fromkeys(["broken", "doe", "motor"], ""))
    with pytest.raises(SystemExit, match=r"Failed: broken$"):
        runner.main(["--quick", "--out", str(tmp_path)])
    assert sorted(path.name for path in tmp_path.iterdir()) == ["doe.json", "motor.json"]
    record = json.loads((tmp_path / "doe.json").read_text("utf-8"))
    assert record.keys() >= {"device", "cpu", "cores", "date", "commit", "versions", "peers", "peak_mb"}
    assert record["rows"][0]["figures"].keys() == {"cold_s", "compile_s", "warm_s"}
    assert "skipped: real data" in capfd.readouterr().err


@pytest.mark.parametrize(("skipped", "kept"), [([], "new"), (["a peer"], "old")])
def test_only_a_whole_run_replaces_a_record(monkeypatch, tmp_path, skipped, kept):
    def record(task, skipped):
        rows = [{"task": task, "tool": "thermojax", "figures": {"warm_s": 1.0}}]
        found = {"device": "A GPU", "platform": "gpu", "duration_s": 1, "peak_mb": 1}
        monkeypatch.setattr(runner, "in_fresh_process", lambda *_: found | {"rows": rows, "skipped": skipped})
        return runner.run_all(["doe"], False, tmp_path, keep=True)

    assert record("old", []) == []
    assert record("new", skipped) == ["doe"] * len(skipped)
    assert json.loads((tmp_path / "recorded/a-gpu/doe.json").read_text("utf-8"))["rows"][0]["task"] == kept


@pytest.mark.parametrize("arguments", [["--quick", "--record"], ["measure"]])
def test_bad_arguments_run_nothing(arguments):
    with pytest.raises(SystemExit) as stop:
        runner.main(arguments)
    assert stop.value.code == 2


def test_every_benchmark_is_listed_with_a_sentence(capsys):
    runner.main(["--list"])
    lines = capsys.readouterr().out.splitlines()
    assert {"exact", "pinn", "commands"} <= {line.split()[0] for line in lines}
    assert all(line.endswith((".", "?")) for line in lines)
