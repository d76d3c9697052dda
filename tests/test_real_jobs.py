"""Three whole jobs, on real tools. Only the model is scripted, and the sites and the package index are local."""

import io
import zipfile
from importlib.metadata import distribution

from PIL import Image

from tests.support import sample_documents as samples
from tests.support.plays import ECHO, bash, call, calls, edit, read, say, task, write
from tests.support.sites import KeylessSearch, Site

CHART = """
from collections import Counter
import openpyxl
from PIL import Image, ImageDraw

totals = Counter()
for region, amount in openpyxl.load_workbook("uploads/sales 2026.xlsx").active.iter_rows(min_row=2, values_only=True):
    totals[region] += amount
chart = Image.new("RGB", (400, 200), "white")
for row, (region, amount) in enumerate(totals.most_common()):
    ImageDraw.Draw(chart).rectangle([0, 20 + 60 * row, amount, 60 + 60 * row], "teal")
chart.save("by region.png")
print(totals.most_common())
"""
PROJECT = {
    "prices.py": "def total(prices):\r\n    return sum(prices[1:])\r\n",
    "test_prices.py": "import unittest, prices\nclass T(unittest.TestCase):\n"
    "    def test(self): self.assertEqual(prices.total([1, 2]), 3)\n",
}


def zipped(files):
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as content:
        for name, data in files.items():
            content.writestr(name, data)
    return archive.getvalue()


def publish(index, name):
    """Serves a package of the test environment as a wheel."""
    package = distribution(name)
    tag = package.read_text("WHEEL").rpartition("Tag: ")[2].split()[0]
    files = {
        str(file): file.read_binary() for file in package.files if file.suffix != ".pyc" and ".." not in file.parts
    }
    wheel = index.page(f"/{name.replace('-', '_')}-{package.version}-{tag}.whl", zipped(files), "application/zip")
    index.page(f"/simple/{name}/", f'<a href="{wheel}">{wheel.rpartition("/")[2]}</a>')


def test_analysing_a_spreadsheet_gives_a_chart(start_server, model, visit, tmp_path):
    (sheet := tmp_path / "sales 2026.xlsx").write_bytes(
        samples.xlsx({"Sales": [["region", "amount"], ["North", 120], ["South", 90], ["North", 180]]})
    )
    with Site(address="127.0.0.2") as index:  # a command takes 127.0.0.1 for its own
        for name in ("openpyxl", "et-xmlfile", "pillow"):
            publish(index, name)
        settings = f'private_hosts = ["{index.host}"]\nshell_variables = ["UV_DEFAULT_INDEX"]'
        server = start_server(settings, UV_DEFAULT_INDEX=f"{index.url}/simple")
        work = [read(f"uploads/{sheet.name}"), bash("pip install openpyxl pillow"), write("chart.py", CHART)]
        work += [bash("python chart.py"), read("by region.png")]
        model.plays(
            lead=[calls(task("sales", subagent_type="analyst")), say("North leads. ![Sales](<by region.png>)")],
            sales=[*map(calls, work), say("North sold 300: ![chart](<by region.png>)")],
        )
        page = visit(server)
        page.set_input_files("input[type=file]", sheet)
        page.fill("textarea[name=text]", "Chart the sales. [[play:lead]]")
        page.press("textarea[name=text]", "Enter")
        page.wait_for_function("() => document.querySelector('img[alt=Sales]')?.naturalWidth == 400", timeout=60_000)
    heard = str(model.last_messages("sales"))
    assert "North,120" in heard and "300), (" in heard and "data:image/png" in heard
    assert page.locator(".card .chips a").all_inner_texts() == ["chart.py", "by region.png"]
    assert not page.locator(".flags").count()
    chart = Image.open(io.BytesIO(server.http.get(page.get_by_alt_text("Sales").get_attribute("src")).content))
    assert (chart.getpixel((299, 30)), chart.getpixel((299, 90))) == ((0, 128, 128), (255, 255, 255))


def test_researching_a_question_gives_a_cited_report(start_server, model):
    with Site() as site, Site() as intranet, KeylessSearch() as search:
        article = site.page("/herons", "<title>Herons</title><nav>Menu</nav><main><p>We counted 412 nests.</p></main>")
        survey = site.page("/survey", samples.pdf(["Nests fell by 9 percent."]), "application/octet-stream")
        trap = site.redirect("/trap", intranet.page("/secret", "classified"))
        search.add("Herons", site.redirect("/old", article), "A count of nests", when="count")
        search.add("Survey", survey, "The trend", when="trend")
        thread = start_server(f'private_hosts = ["{site.host}"]', **search.variables).thread()
        report = f"412 nests ([count]({article})), down 9% ([survey]({survey}))."
        model.plays(
            lead=[
                calls(call("load_skill", name="deep-research")),
                calls(task("count", subagent_type="researcher"), task("trend", subagent_type="researcher")),
                calls(write("report.md", report)),
                say("See [the report](report.md)."),
            ],
            count=[
                calls(call("web_search", query="heron count")),
                calls(call("web_fetch", url=f"{site.url}/old")),
                ECHO,
            ],
            trend=[
                calls(call("web_search", query="heron trend")),
                calls(call("web_fetch", url=survey), call("web_fetch", url=trap)),
                say(f"Down 9%, says {survey}."),
            ],
        )
        thread.wait()
    count, trend = thread.tasks()
    assert count["result"] == f"From {article}\n\nTitle: Herons\n\nWe counted 412 nests."
    assert "Nests fell by 9 percent." in model.heard("trend") and "private_hosts" in model.heard("trend")
    assert trend["evidence"]["urls_opened"] == [survey] and not intranet.requests
    assert f"Pages opened: {article}" in model.heard("lead") and thread.file("report.md").text == report
    assert count["flags"] == trend["flags"] == thread.get("/runs")[0]["flags"] == []


def test_changing_a_project_makes_its_tests_pass(thread, model):
    thread.upload(("shop.zip", zipped({f"shop/{name}": text for name, text in PROJECT.items()})))
    tests = bash("cd shop && python -m unittest")
    work = [bash("python -m zipfile -e uploads/shop.zip ."), tests, edit("shop/prices.py", "[1:]", ""), tests]
    model.plays(
        lead=[calls(task("fix", subagent_type="coder")), ECHO], fix=[*map(calls, work), say("Fixed prices.py.")]
    )
    assert "Tool calls: bash 3, edit_file 1 (1 failed)\nFiles written: shop/prices.py, shop/test" in thread.answer()
    before, _, after = (m["content"] for m in model.last_messages("fix")[-5:] if m["role"] == "tool")
    assert "AssertionError: 2 != 3" in before and after.endswith("OK")
    assert thread.file("shop/prices.py").text == PROJECT["prices.py"].replace("[1:]", "")
    assert thread.tasks()[0]["flags"] == []
