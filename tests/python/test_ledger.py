"""The two halves of a Ray batch, as far as they need no cluster."""

import json
from pathlib import Path

import cohab
import pytest
from cohab import _cohab
from cohab._calls import block_on, finish
from cohab._sandbox import shared_host


def test_a_table_is_read_and_harbor_tasks_are_refused(tmp_path: Path) -> None:
    team, table, out = tmp_path / "team.toml", tmp_path / "tasks.csv", tmp_path / "out"
    team.write_text("agents.a = { program = 'echo', args = ['{{Question text}}'] }")
    table.write_text("Question text\nWhy?\n")
    with pytest.raises(cohab.InvalidError, match="only `cohab run` takes Harbor tasks"):
        _cohab.Ledger(team, tmp_path, out, 1)
    ledger = _cohab.Ledger(team, table, out, 1)
    assert json.loads(ledger.next_rollout() or "")["task"] == {"id": 1, "Question text": "Why?"}
    ledger.close()


def test_a_worker_runs_the_set_up(tmp_path: Path) -> None:
    team, out = tmp_path / "team.toml", tmp_path / "out"
    team.write_text("setup.run = 'echo {{id}} > f'\nagents.a = { program = 'cat', args = ['f'] }")
    runner = block_on(finish(_cohab.Runner.load(shared_host()._native, team, out, "none")))
    rollout = json.dumps({"index": 1, "repeat": 0, "task": {"id": "seven"}})
    result = json.loads(block_on(finish(runner.run(rollout, out))))
    assert result["agents"]["a"]["stdout"] == "seven\n"
