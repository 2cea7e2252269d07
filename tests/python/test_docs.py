"""The manual is short and its links lead somewhere. Its commands print what it shows."""

import re
import runpy
import sys

import drypod
import jax
import manual
import pytest
from jax._src.pallas.mosaic.error_handling import MosaicError
from manual import PAGES, ROOT

INTRODUCTION, *SECTIONS = (ROOT / "docs/findings.md").read_text().split("\n## ")


def prose(path):
    return manual.BLOCK.sub("", path.read_text())


def links(page):
    """The file and the anchor of each that stays inside the checkout."""
    path = ROOT / page
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose(path)):
        yield (path.parent / file).resolve() if file else path, anchor


def anchors(path):
    titles = re.findall(r"(?m)^#+ (.*)", prose(path))
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


def test_the_manual_has_under_20000_words():
    assert sum(len((ROOT / page).read_text().split()) for page in PAGES) < 20_000


@pytest.mark.parametrize("page", [*PAGES, "CHANGELOG.md"])
def test_each_link_resolves(page):
    broken = [
        (file, anchor)
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_index_lists_every_page():
    listed = {file.name for file, _ in links("docs/README.md")} | {"README.md"}
    assert {page.name for page in ROOT.glob("docs/*.md")} <= listed


@pytest.mark.parametrize("page", manual.pages_for("python"))
def test_a_reader_can_follow_the_page(page, tmp_path):
    shows_output = any(command.shown for command in manual.commands(page))
    if jax.__version_info__ >= (0, 11) and not shows_output:
        pytest.skip("the run with the oldest JAX follows it")
    manual.follow(page, tmp_path, "python")


def test_no_block_of_code_is_passed_over():
    known = {"sh", "console", "python", "diff", "text", "json"}
    passed_over = [
        (page, text)
        for page in PAGES
        if page not in manual.OWN_TESTS | manual.ELSEWHERE
        for language, name, text in manual.blocks(page)
        if not name and language not in known
    ]
    assert passed_over == []
    assert [command for page in manual.OWN_TESTS for command in manual.commands(page)] == []


def test_each_excuse_is_used_and_names_a_test():
    used = {manual.excuse(page, command) for page in PAGES for command in manual.commands(page)}
    assert used - {None} == set(manual.ELSEWHERE)
    tests = [*manual.OWN_TESTS.values(), *(test for test, _ in manual.ELSEWHERE.values())]
    assert [test for test in tests if not (ROOT / test).is_file()] == []


@pytest.mark.parametrize(
    ("line", "shown", "is_true"),
    [
        ("seq 3", "1\n...\n3\n", True),
        ("seq 3", "1\n2\n", False),
        ("echo 2.01 s", "2.0 s\n", True),
        ("echo 2.1 s", "2.0 s\n", False),
        ("echo 'error[race]'", "error[race]\n", False),
        ("false", "", False),
        ("false  # exits with 1", "", True),
        ("read -r word; echo got $word", "(ask) this\ngot this\n", True),
    ],
)
def test_a_page_that_is_untrue_fails(line, shown, is_true, tmp_path):
    try:
        manual.run(manual.Command(line, shown), tmp_path)
    except AssertionError:
        assert not is_true
    else:
        assert is_true


def block(text, language):
    return re.search(rf"```{language}\n(.*?)```", text, re.DOTALL)[1]


def report_of(name, source, folder, capfd):
    (folder / name).write_text(source)
    try:
        runpy.run_path(name)
        report = capfd.readouterr().err
    except (jax.errors.JaxRuntimeError, MosaicError) as error:
        report = str(error).partition("drypod found a fault:\n")[2]
    drypod.take_findings()
    return report.strip()


@pytest.mark.parametrize("section", SECTIONS, ids=lambda section: section.split()[0])
def test_a_bug_draws_its_report_and_its_repair_none(section, tmp_path, monkeypatch, capfd):
    (tmp_path / "ring.py").write_text(block(INTRODUCTION, "python"))
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.delitem(sys.modules, "ring", raising=False)
    source = block(section, "python")
    report = report_of("bug.py", source, tmp_path, capfd)
    assert f"[{section.split()[0]}]" in report
    assert manual.matches(block(section, "text").strip(), report), report
    repaired = manual.apply_diff(source, block(section, "diff"))
    assert report_of("fixed.py", repaired, tmp_path, capfd) == ""
