import base64
import itertools
import re
import shutil
from xml.etree import ElementTree

import pandas
import pytest

import pmbayes as pb
from tests.support import optional

NAMES = ["<script>alert(1)</script>", "$5 to $10", "=1+1", "[red]_価格\\frac"]
GAME = pb.Game(
    [[0, 1, 2], [2, 0, 1], [1, 2, 0], [1, 1, 0.5]],
    [NAMES[:3]] * 4,
    actions=NAMES,
    outcomes=NAMES[:3],
    name="<b>bold</b>\x1b[31m",
    source='<img src="x">',
)


@pytest.fixture(scope="module")
def results():
    posterior = pb.Posterior(GAME, [[3, 1, 2]] * 4)
    return [
        pb.validate(posterior, dict(zip(NAMES[:2], ["exact", "laplace"], strict=True)), seed=1),
        pb.summarize(posterior, seed=1),
        pb.simulate(
            GAME, [0.2, 0.3, 0.5], dict.fromkeys(NAMES, "exact"), horizon=50, trials=2, seed=1
        ),
        pb.analyze(GAME),
        pb.compare(posterior, {NAMES[0]: "multinomial", NAMES[1]: "dirichlet:2"}, seed=1),
    ]


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    program = next(
        filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None
    )
    optional(program, "Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=["--disable-quic"])


@pytest.mark.slow
def test_names_stay_text_in_figures_and_the_terminal(results):
    for result in results:
        images = re.findall(r"image/svg\+xml;base64,([^\"]+)", result.to_html())
        labels = [
            text
            for one in images
            for text in ElementTree.fromstring(base64.b64decode(one)).itertext()
        ]
        assert any("$5 to $10" in label for label in labels), result.verb
        assert NAMES[0] in str(result) and "\x1b" not in str(result)
    assert NAMES[3] in str(results[2])


@pytest.mark.slow
def test_names_stay_text_in_a_spreadsheet(results, tmp_path):
    results[2].save(tmp_path)
    assert set(pandas.read_csv(tmp_path / "trials.csv")["policy"]) == {
        *NAMES[:2],
        "'=1+1",
        NAMES[3],
    }


def test_a_notebook_shows_the_report(exxon_report):
    assert re.match(r"<iframe sandbox .*Sampler validation", exxon_report._repr_html_(), re.DOTALL)


@pytest.mark.slow
def test_reports_in_chromium(browser, exxon_report, results, tmp_path):
    every = [exxon_report, pb.summarize(exxon_report.posterior, seed=1), *results]
    pages = [(result, result.to_html(), len(result.figures())) for result in every]
    for (result, html, figures), width in itertools.product(pages, (1280, 375)):
        (tmp_path / "alone.html").write_text(html, encoding="utf-8")
        page = browser.new_page(viewport={"width": width, "height": 800}, offline=True)
        events = []
        page.on("request", lambda request, events=events: events.append(request.url))
        page.on("console", lambda message, events=events: events.append(message.text))
        page.goto((tmp_path / "alone.html").as_uri())
        assert [event for event in events if not event.startswith("data:")] == [page.url]
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        assert page.evaluate("[...document.images].filter(i => i.naturalWidth).length") == figures
        assert page.locator("script, h1 b, header img").count() == 0
        if result is exxon_report:
            assert page.locator(".card b").all_inner_texts() == [
                "match",
                "differs",
                "match",
                "healthy",
            ]
            assert page.locator(".card").first.bounding_box()["y"] < 400
        elif result in results:
            assert "<b>bold</b>" in page.inner_text("h1")
            assert NAMES[0] in page.inner_text("main")
        page.close()
