"""Opens the pages of `--report FILE.html` in Chromium."""

import json
import pathlib
import re
import shutil
import sys

import pytest
import tile_program
from debug_kit import SCRIPTS, line_of
from faults import FAULTS
from kit import launch
from selenium import webdriver
from selenium.webdriver.common.by import By

RING = SCRIPTS / "ring.py"


class Page:
    def __init__(self, browser, file):
        self.browser = browser
        browser.get(file.as_uri())
        assert browser.get_log("browser") == []
        assert browser.execute_script("return performance.getEntriesByType('resource')") == []

    def find(self, selector):
        return self.browser.find_elements(By.CSS_SELECTOR, selector)

    def texts(self, selector):
        """Of what is in view."""
        return [text for element in self.find(selector) if (text := element.text)]

    def marked_lines(self, section=""):
        return {int(number) for number in self.texts(f"{section} .source .marked th")}

    def is_drawn(self, selector):
        return any(max(element.size.values()) > 4 for element in self.find(selector))


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    for flag in (
        "--headless",
        "--no-sandbox",
        "--disable-dev-shm-usage",
        "--disable-background-networking",
        "--disable-component-update",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE localhost, EXCLUDE 127.0.0.1",
        "--window-size=1280,1000",
    ):
        options.add_argument(flag)
    # Given no driver, Selenium would download one.
    driver = shutil.which("chromedriver")
    assert driver, "install chromium-driver"
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture(scope="module")
def fault_pages(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    ended = launch(pathlib.Path(sys.executable), SCRIPTS / "fault_pages.py", cwd=folder)
    assert ended.returncode == 0, ended.stderr
    return folder


@pytest.fixture
def page_of(browser, tmp_path):
    def page_of(*arguments, status=1):
        ended = launch("run", "--report", "report.html", *arguments, cwd=tmp_path)
        assert ended.returncode == status, ended.stderr
        return Page(browser, tmp_path / "report.html")

    return page_of


@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_has_a_page(name, browser, fault_pages):
    fault = FAULTS[name]
    page = Page(browser, fault_pages / f"{name}.html")
    sections = [
        f"#finding-{number}"
        for number, title in enumerate(page.texts("section h2"), 1)
        if title.startswith(f"{fault.severity}[{fault.kind}]")
    ]
    if fault.line is not None:
        sections = [each for each in sections if fault.line in page.marked_lines(each)]
    section = sections[0]
    if fault.line is not None:
        assert any(row.endswith("# fault") for row in page.texts(f"{section} .source .marked"))
    # That one is found before any core runs.
    assert page.is_drawn(f"{section} .timeline .event.marked") != (name == "vmem_overflow")
    if fault.kind == "race":
        assert page.is_drawn(f"{section} .timeline path.missing")
        # That one races with a chip's entry into the kernel, which is no access.
        assert page.is_drawn(f"{section} rect.overlap") != (name == "barrier_wrong_side")
        assert page.texts(f"{section} .explanation")
    if fault.kind == "deadlock":
        assert any("waits for" in row for row in page.texts(f"{section} .waiters tr"))


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_race_shows_its_overlap_and_its_missing_order(hosts, page_of):
    page = page_of("--pod", "v5e:4", "--hosts", hosts, RING, "race")
    assert page.marked_lines() == {line_of(RING, "clear"), line_of(RING, "unordered send")}

    # Rows 2 to 5 of 8, in all their width.
    [whole], [overlap] = page.find(".buffer svg"), page.find(".buffer rect.overlap")
    top = (overlap.rect["y"] - whole.rect["y"]) / whole.rect["height"]
    share = [overlap.rect[side] / whole.rect[side] for side in ("height", "width")]
    assert [top, *share] == pytest.approx([2 / 8, 4 / 8, 1], abs=0.03)
    assert "Both: 2048 bytes of inbox[2:6, 0:128]" in page.texts(".buffer li")

    # The dashed arrow joins the two accesses, which are in different lanes.
    left, right = sorted((box.rect for box in page.find(".event.marked")), key=lambda box: box["x"])
    arrow = page.find("path.missing")[0].rect
    ends = [arrow["x"], arrow["x"] + arrow["width"]]
    assert ends == pytest.approx([left["x"] + left["width"], right["x"]], abs=6)
    assert page.texts(".event.dma") and page.texts(".event.wait")


@pytest.mark.parametrize("hosts", [1, 2])
def test_a_deadlock_shows_who_waits_for_whom(hosts, page_of):
    page = page_of("--pod", "v5e:4", "--hosts", hosts, RING, "deadlock")
    pairs = [re.findall(r"chip (\d)", row) for row in page.texts(".waiters tr")[1:]]
    assert pairs == [["0", "3"], ["1", "0"], ["2", "1"], ["3", "2"]]
    assert len(page.find(".waits path.cycle")) == 4


@pytest.mark.parametrize(("kernel", "most_elements"), [("race", 300), ("deadlock", 6000)])
def test_a_thousand_chips_make_a_small_page(kernel, most_elements, page_of):
    page = page_of("--pod", "v5p:1024", RING, kernel)
    assert "1024" in page.texts("h2")[0]
    assert page.browser.execute_script("return document.all.length") < most_elements
    assert page.find("body")[0].size["height"] < 3000
    if kernel == "deadlock":
        last = page.find(".waiters tr:last-child")[-1]
        assert not last.is_displayed()
        page.find("details:has(.waiters) summary")[0].click()
        assert re.findall(r"chip (\d+)", last.text) == ["1023", "1022"]


def test_tile_kernels_have_pages_too(page_of, tmp_path):
    page = page_of("--hosts", 2, *tile_program.write(tmp_path, without="barrier"))
    assert {row.rpartition("// ")[2] for row in page.texts(".source .marked")} == {"read", "unpack"}
    assert page.is_drawn("path.missing") and page.is_drawn("rect.overlap")
    # By then the reader has gone on to the second page.
    assert "Both: 2048 bytes of cb0[0:1, 0:2048]" in page.texts(".buffer li")

    arguments = tile_program.write(tmp_path)
    writer, send = tmp_path / "writer.cpp", "// write\n"
    reuse = "*(volatile uint32_t*)(get_read_ptr(16) + 8) = 1;\n"
    writer.write_text(writer.read_text().replace(send, send + reuse))
    assert "Both: 4 bytes of cb16[0:1, 8:12]" in page_of(*arguments).texts(".buffer li")

    page = page_of(*tile_program.write(tmp_path, without="push"))
    assert any("circular buffer 0" in row for row in page.texts(".waiters tr"))
    assert page.is_drawn(".event.wait.marked")


def test_users_text_stays_text(page_of, tmp_path):
    markup = "<img src=x onerror=alert(1)>&amp;\"'<b>"
    source = RING.read_text().replace("# clear", f"# </code></table>{markup}")
    source = source.replace('"ring"', repr(markup)).replace("inbox", "boîte")
    (tmp_path / f"{markup}.py").write_text(source, "utf-8-sig", newline="\r\n")
    for kernel in ("deadlock", "race"):
        page = page_of("--pod", "v5e:4", f"{markup}.py", kernel)
        assert page.find("img, script, [onerror]") == []
        assert page.texts(".source caption") == [f"{markup}.py"]
        assert f"({markup}=0)" in page.texts(".sites li")[0]
    assert page.texts(".source .marked")[0].endswith(f"# </code></table>{markup}")
    assert "boîte" in page.texts(".buffer figcaption")[0]


def test_a_clean_run_says_so(page_of):
    page = page_of("--pod", "v5e:4", RING, "correct", status=0)
    assert (page.browser.title, page.find("section")) == ("drypod: no findings", [])


def test_other_reports_keep_their_fields(tmp_path):
    launch("run", "--pod", "v5e:4", "--report", tmp_path / "report.json", RING, "deadlock")
    [finding] = json.loads((tmp_path / "report.json").read_text())["findings"]
    assert set(finding) == {"kind", "severity", "message", "hint", "count", "sites"}
    assert set(finding["sites"][0]) == {"chip", "place", "core", "action", "stack", "kernel_frames"}
