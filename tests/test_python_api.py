import subprocess
import sys

from playwright.sync_api import expect

from tests.support.plays import say
from tests.support.processes import ROOT, clean_environment


def test_the_research_example_runs_and_its_conversation_shows_on_the_page(model, start_server, visit):
    model.plays(research=[say("first finding"), say("second finding")])
    server = start_server()
    server.kill()
    files = sorted((ROOT / "examples").glob("*.txt"))
    command = [sys.executable, ROOT / "examples" / "deep_research.py", "[[play:research]]", *files]
    environment = clean_environment(**model.variables, LEADHAND_DATA_DIR=str(server.data))
    done = subprocess.run(command, cwd=server.folder, env=environment, capture_output=True, text=True)

    assert (done.returncode, done.stdout) == (0, "first finding\n"), done.stderr
    assert done.stderr.count("Reader of") == 6
    assert model.heard("research").count("second finding") == 3
    assert len(model.requests()) == 8, "the program leads, so no model is called for the lead"

    server.start()
    page = visit(server)
    page.locator("#sidebar li a").click()
    expect(page.locator(".card[data-status=completed]")).to_have_count(5)
    expect(page.locator(".reply").last).to_have_text("first finding")
