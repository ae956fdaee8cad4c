"""The outputs that `profile` and `decode` share, read by the real pprof and a real browser."""

import re
import subprocess

import pytest

from browser import Browser
from harness import BUILD

MARKUP = "</script><!--<script><img src=x onerror=\"document.title='run'\">&amp;"
WEB, DATABASE = "/system.slice/web.service\tweb.service\t", "/kubepods/pod1\t\tdb-0"
MAIN = "0|/usr/bin/app|main"
AFTER = [
    f"50\t{WEB}\t{MAIN}\t0|/usr/bin/app|parse\t0|/lib/libc.so.6|read\t1|[kernel]|vfs_read",
    f"10\t{DATABASE}\t{MAIN}\t0|/usr/bin/app|parse",
    f"20\t{WEB}\t{MAIN}\t0|/usr/bin/app|std::map<int, [u8; 4]>::operator*",
    f"15\t{WEB}\t{MAIN}\t2||{MARKUP}",
    f"5\t{DATABASE}\t-\t0|/usr/bin/app|odd\x1b[2J\udcff",
]
BEFORE = [f"40\t{WEB}\t{MAIN}\t0|/usr/bin/app|parse", f"10\t{WEB}\t{MAIN}\t0|/usr/bin/app|gone"]


@pytest.fixture
def render(tmp_path):
    for name, lines in ("after.tsv", AFTER), ("before.tsv", BEFORE), ("empty.tsv", []):
        (tmp_path / name).write_text("\n".join(lines), errors="surrogateescape")

    def run(form, *profiles):
        path = tmp_path / f"out.{form}"
        path.write_bytes(subprocess.check_output([BUILD / "tests/tools/render", form, *profiles], cwd=tmp_path))
        return path
    return run


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with Browser(tmp_path_factory.mktemp("chromium")) as running:
        yield running


def pprof(*arguments):
    done = subprocess.run(["go", "tool", "pprof", *arguments], capture_output=True, check=True, text=True)
    assert not done.stderr or "Generating report" in done.stderr
    return done.stdout


def flat(*arguments):
    rows = re.findall(r"^ *(-?\d+)(?:ms)? .*% +\S+ +\S+%  (.*)$", pprof("-top", "-unit=ms", *arguments), re.M)
    return {name: int(value) for value, name in rows if value != "0"}


def boxes(browser):
    return browser.evaluate("""Object.fromEntries([...graph.children].map(box => [box.textContent, {
        ...box.getBoundingClientRect().toJSON(), colour: getComputedStyle(box).backgroundColor}]))""")


def text_of(browser, name):
    return browser.evaluate(f"document.getElementById('{name}').textContent")


def test_folded(render):
    assert render("folded", "after.tsv").read_text().splitlines() == [
        "[unfinished];odd\\x1b[2J\\xff 5", f"main;{MARKUP.replace(';', ':')} 15", "main;parse 10",
        "main;parse;read;vfs_read 50", "main;std::map<int, [u8: 4]>::operator* 20"]
    assert "main;gone 10 0\nmain;parse 40 10\n" in render("folded", "after.tsv", "before.tsv").read_text()


def test_summary(render):
    lines = render("summary", "after.tsv").read_text().splitlines()
    assert lines[0] == "after.tsv: 100 samples, 1.00 s of cpu in 2.00 s; 5.0% of stacks unfinished"
    assert lines[3].split() == ["50.0%", "50.0%", "[kernel]", "vfs_read"]
    assert lines[7].split() == ["5.0%", "5.0%", "app", "odd\\x1b[2J\\xff"]
    changes = render("summary", "after.tsv", "before.tsv").read_text().splitlines()
    assert changes[4].split() == ["80.0%", "10.0%", "-70.0", "-20.0", "app", "parse"]
    assert render("summary", "empty.tsv").read_text().startswith("empty.tsv: 0 samples")


def test_pprof_reads_values_stacks_and_labels(render):
    path = render("pprof", "after.tsv")
    assert flat(path) == {"vfs_read": 500, "std::map<int, [u8; 4]>::operator*": 200, MARKUP: 150, "parse": 100,
                          "odd\x1b[2J\ufffdff": 50}
    assert flat("-tagfocus=pod=db-0", path) == {"parse": 100, "odd\x1b[2J\ufffdff": 50}
    traces = [trace.split() for trace in re.split(r"-+\+-+", pprof("-traces", "-sample_index=samples", path))]
    assert traces[1][4:] == ["50", "vfs_read", "read", "parse", "main"]
    assert dict(zip(traces[1][:4:2], traces[1][1::2])) == {"cgroup:": "/system.slice/web.service",
                                                           "unit:": "web.service"}


def test_pprof_difference_is_what_pprof_computes(render, tmp_path):
    after = render("pprof", "after.tsv").rename(tmp_path / "after")
    before = render("pprof", "before.tsv").rename(tmp_path / "before")
    ours = flat(render("pprof", "after.tsv", "before.tsv"))
    assert ours == flat("-diff_base", before, after)
    assert (ours["parse"], ours["gone"]) == (-300, -100)


def test_what_pprof_wrote_is_read(render, tmp_path):
    pprof("-proto", "-output", tmp_path / "theirs", render("pprof", "after.tsv"))
    assert render("folded", "theirs").read_text() == render("folded", "after.tsv").read_text()


def test_page_is_to_scale_and_keeps_markup_as_text(render, browser):
    path = render("html", "after.tsv")
    browser.open(path)
    drawn = boxes(browser)
    for name, share in {"main": 0.95, "parse": 0.6, "vfs_read": 0.5, MARKUP: 0.15, "[unfinished]": 0.05}.items():
        assert drawn[name]["width"] / drawn["all"]["width"] == pytest.approx(share, abs=0.005)
    assert drawn["vfs_read"]["y"] < drawn["read"]["y"] < drawn["parse"]["y"] < drawn["main"]["y"]
    browser.click(drawn[MARKUP])
    assert text_of(browser, "name") == MARKUP
    assert browser.evaluate("[document.title, document.images.length]") == ["after.tsv", 0]
    assert [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")] == [path.as_uri()]
    assert browser.seen("Runtime.exceptionThrown") + browser.seen("Log.entryAdded") == []


def test_page_zooms_and_searches(render, browser):
    browser.open(render("html", "after.tsv"))
    whole = boxes(browser)
    browser.click(whole["parse"])
    zoomed = boxes(browser)
    assert set(zoomed) == {"all", "main", "parse", "read", "vfs_read"}
    assert zoomed["read"]["width"] / zoomed["all"]["width"] == pytest.approx(5 / 6, abs=0.005)

    for text, share, names in (("READ$", 50, {"read", "vfs_read"}),
                               ("[u8; 4]>::operator*", 20, {"std::map<int, [u8; 4]>::operator*"})):
        browser.press("Escape")
        assert boxes(browser) == whole
        browser.press("/")
        browser.type(text)
        assert text_of(browser, "matched") == f"{share}.00% matched"
        assert {name for name, box in boxes(browser).items() if box != whole[name]} == names


def test_page_shows_a_difference(render, browser):
    browser.open(render("html", "after.tsv", "before.tsv"))
    drawn = boxes(browser)
    (grew_red, _, grew_blue), (fell_red, _, fell_blue) = (
        map(int, re.findall(r"\d+", drawn[name]["colour"])) for name in ("read", "parse"))
    assert grew_red > grew_blue and fell_red < fell_blue and "gone" not in drawn
    browser.click(drawn["parse"])
    assert text_of(browser, "details") == "40 samples (80.00%) → 60 samples (60.00%) in /usr/bin/app"
    browser.evaluate("side.value = 1; side.dispatchEvent(new Event('change'))")
    assert set(boxes(browser)) == {"all", "main", "parse", "gone"}


def test_page_without_samples_says_so(render, browser):
    browser.open(render("html", "empty.tsv"))
    assert text_of(browser, "graph") == "No samples."
