"""What the Ray driver makes of each kind of `tasks`, which needs no cluster."""

import json
from pathlib import Path

import cohab
import pytest
from cohab import _cohab


def test_a_table_is_read_and_harbor_tasks_are_refused(tmp_path: Path) -> None:
    team, table, out = tmp_path / "team.toml", tmp_path / "tasks.csv", tmp_path / "out"
    team.write_text("agents.a = { program = 'echo', args = ['{{Question text}}'] }")
    table.write_text("Question text\nWhy?\n")
    with pytest.raises(cohab.InvalidError, match="only `cohab run` takes Harbor tasks"):
        _cohab.Ledger(team, tmp_path, out, 1)
    ledger = _cohab.Ledger(team, table, out, 1)
    assert json.loads(ledger.next_rollout() or "")["task"] == {"id": 1, "Question text": "Why?"}
    ledger.close()
