import json
from pathlib import Path


def test_the_totals_are_right() -> None:
    totals = json.loads(Path("/app/totals.json").read_text())
    assert totals == {"bolts, long": 17, "nuts": 31, "washers": 8}


def test_only_the_artifact_came_from_the_agent() -> None:
    assert not Path("/app/stock.csv").exists()
