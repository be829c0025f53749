import json
from urllib.error import HTTPError
from urllib.request import urlopen

import pytest

URL = "http://localhost:8080/sum"


def test_it_adds() -> None:
    assert json.load(urlopen(f"{URL}?n=40&n=-3&n=5")) == {"sum": 42}


def test_it_refuses_other_text() -> None:
    with pytest.raises(HTTPError, match="400"):
        urlopen(f"{URL}?n=two")
