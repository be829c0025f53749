"""The manual's examples run, and what it points to exists."""

import re


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def test_the_readmes_team_runs(cohab, repository):
    [team] = blocks(repository / "README.md", "toml")
    assert cohab.run(team)["judge"]["stdout"] == "judge read 42\n"


def test_the_readmes_command_runs(cohab, repository):
    [script] = re.findall(
        r"cohab exec --dir \. sh -c '(.*?)'", (repository / "README.md").read_text()
    )
    (cohab.workspace / "notes").write_text("TODO\n")
    assert cohab("exec", "--dir", ".", "sh", "-c", script).stdout == "1\n"


def test_the_readmes_rust_is_the_example_that_make_runs(repository):
    [program] = blocks(repository / "README.md", "rust")
    assert (repository / "host/cohab/examples/two_roles.rs").read_text().endswith(program)


def test_links_lead_to_files_and_headings(repository):
    broken = []
    for page in [*repository.glob("*.md"), *repository.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / (path or page.name)
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def test_each_security_promise_names_a_test_that_exists(repository):
    named = re.findall(r"`(\w+/\w+)::(\w+)`", (repository / "docs/security.md").read_text())
    source = {file: (repository / f"tests/tests/{file}.rs").read_text() for file, _ in named}
    assert len(named) > 20
    assert [name for file, name in named if f"fn {name}(" not in source[file]] == []
