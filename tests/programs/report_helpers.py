"""Reads a report's page, and makes the teams and events that its tests show."""

import json

MARKUP = '</script><img src=x onerror="document.title=1"><!--'
WIDE, NARROW = {"width": 1400, "height": 900}, {"width": 700, "height": 700}


def settle(page):
    """Waits until what has happened so far is drawn."""
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def go(page, address):
    page.evaluate(
        "address => new Promise(done => { onhashchange = () => done(); location.hash = address })",
        address,
    )


def lanes(page):
    page.wait_for_selector(".lane")
    script = "all => all.map(lane => [+lane.dataset.depth, lane.querySelector('.name').innerText])"
    return list(map(tuple, page.eval_on_selector_all(".lane", script)))


def rows(page, table, *columns):
    """The text of a table's cells, in the columns with these titles."""
    page.wait_for_selector(f"#{table}")
    script = "all => all.map(row => [...row.cells].map(cell => cell.textContent))"
    titles, *body = page.eval_on_selector_all(f"#{table} tr", script)
    picked = [tuple(row[titles.index(title)] for title in columns) for row in body]
    return picked if len(columns) > 1 else [cell for (cell,) in picked]


def probe_team(wasm, entries, sandbox=""):
    agent, process = wasm / "test_probe.wasm", wasm / "test_probe_process.wasm"
    team = (
        f"[sandbox]\nprograms = {{ probe = '{agent}', probe-process = '{process}' }}\n{sandbox}\n"
    )
    for name, script in entries.items():
        team += f"[agents.{name}]\nprogram = '{agent}'\nmessage = {json.dumps(script)}\n"
    return team


def shell_team(scripts):
    return "".join(
        f"[agents.{name}]\nprogram = 'sh'\nargs = {json.dumps(['-c', script])}\n"
        for name, script in scripts.items()
    )


def launch(ms, guest, parent=None, role="process", **fields):
    program = guest.partition("#")[0]
    return ms, guest, "launch", {"program": program, "role": role, "parent": parent, **fields}


def leave(ms, guest):
    return ms, guest, "exit", {"status": "ok", "exit_code": 0, "error": None}
