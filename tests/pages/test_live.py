"""Live updates: they end as a reload would, cost little, and leave the reader alone."""

import random
import re

import pytest
from playwright.sync_api import expect

from tests.support.pages import assert_becomes_same_as_a_fresh_page, box, send
from tests.support.plays import ECHO, background, call, calls, fan_out, say, task, write

LINES = "".join(f"Line {n} of the text.\n\n" for n in range(60))
# Lets the test break the page's stream, as a network does.
BREAKABLE = """const Real = EventSource;
window.EventSource = function (url) { return (window.stream = new Real(url)); };
window.cut = () => { stream.close(); stream.onerror(); window.dispatchEvent(new Event("online")); };"""


@pytest.mark.parametrize("seed", [None, 1, 2])
def test_a_reconnect_at_any_point_ends_in_the_same_page_as_a_reload(server, thread, model, visit, page, seed):
    text = "😀 **Bold** <tag>\n\n| a |\n|---|\n| 谢 |\n| 谢 |\n\n```python\nx = 1\n```\n\n- a\n- b\n\n- c"
    plan = call("write_todos", todos=[{"subject": "Go", "status": "completed"}])
    ask = call("ask_user", question="Which?")
    model.plays(
        lead=[
            calls(plan, task("leaf"), task("middle"), task("bad"), background("asker"), reasoning="Hm, so."),
            say(text, pace=0.02),
        ],
        leaf=[
            calls(write("<tag>.md"), text=text, pace=0.01),
            say(text, reasoning="Let me see.", pace=0.01, gate="<tag>"),
        ],
        middle=[calls(task("leaf", "b"), task("leaf", "c")), calls(task("leaf", "d")), ECHO],
        bad=[say("Never said in full.", faults=["cut", 400], pace=0.02)],
        asker=[calls(ask), say("Thanks.")],
    )
    page.add_init_script(BREAKABLE)
    visit(server, f"/threads/{thread.id}")
    chance = random.Random(seed)
    thread.start(max_concurrent_subagents=3)
    for stage in (("a", "b"), ("c",), ("d",), (), "answer"):
        for _ in range(4 if seed else 0):
            page.wait_for_timeout(chance.uniform(0, 150))
            page.evaluate("cut()")
        assert_becomes_same_as_a_fresh_page(page)
        if stage == "answer":
            page.locator(".card").get_by_label("Your answer").fill("Red")
            page.keyboard.press("Enter")
        else:
            model.open(*stage)
    expect(page.locator("#stop")).to_have_count(0)
    expect(page.locator(".tally").first).to_have_text("3 done, 1 failed")
    assert_becomes_same_as_a_fresh_page(page)


@pytest.mark.parametrize("head", ["", "```\n", "| a |\n|---|\n"])
def test_a_long_block_is_not_sent_again_as_it_grows(server, thread, model, head):
    model.plays(lead=[say(head + "first " + "more words\n" * 150, pace=0.003)])
    with server.http.stream("GET", f"/threads/{thread.id}/live") as response:
        thread.start()
        frames = []
        for line in response.iter_lines():
            frames.append(line)
            if "closing-" in line:
                break
    assert sum("splice" in frame for frame in frames) > 5 and "".join(frames).count("first") <= 5


def test_a_selection_and_open_reasoning_outlast_the_draft(chat, model):
    model.plays(
        lead=[say(f"Pick **these words** here.\n\n{LINES}End", reasoning="Thinking it over.", pace=0.01, gate="end")]
    )
    send(chat, "[[play:lead]]")
    chat.locator(".draft summary").click()
    expect(chat.locator(".draft")).to_contain_text("Line 1 ")
    chat.locator(".draft strong").select_text()
    expect(chat.locator(".draft")).to_contain_text("End")
    model.open("end")
    expect(chat.locator(".reply")).to_contain_text("End")
    assert chat.evaluate("getSelection().toString()") == "these words"
    expect(chat.get_by_text("Thinking it over.")).to_be_visible()


def test_the_page_follows_new_text_until_the_reader_scrolls_back(chat, model):
    model.plays(lead=[calls(call("ls"), text=f"{LINES}Middle", gate="more"), say(f"{LINES}End")])
    send(chat, "[[play:lead]]")
    expect(chat.get_by_text("Middle")).to_be_in_viewport()
    chat.mouse.move(700, 300)
    chat.mouse.wheel(0, -700)
    expect(chat.locator("#latest")).to_be_visible()
    chat.wait_for_timeout(300)
    place = chat.get_by_text("Line 35 of").first.bounding_box()
    model.open("more")
    expect(chat.locator(".closing")).to_be_attached()
    chat.wait_for_timeout(200)
    assert abs(chat.get_by_text("Line 35 of").first.bounding_box()["y"] - place["y"]) < 2
    chat.locator("#latest").click()
    expect(chat.locator(".reply").get_by_text("End")).to_be_in_viewport()


def test_a_card_that_was_scrolled_back_stays_there(chat, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say(LINES * 2 + "End", pace=0.004, gate="end")])
    send(chat, "[[play:lead]]")
    output = chat.locator(".output")
    expect(output).to_contain_text("Line 20")
    output.evaluate("box => box.scrollBy(0, -150)")
    expect(output).to_have_attribute("data-held", "")
    place = output.evaluate("box => box.scrollTop")
    expect(output).to_contain_text("End")
    assert output.evaluate("box => box.scrollTop") == place > 0


def test_an_open_card_shows_the_exact_brief_and_every_step_as_it_comes(chat, model):
    brief, content = f"{'word ' * 3000}\n  [[play:sub]]", "x" * 5000 + "!"
    steps = [calls(write(f"{n}.txt", content), gate="go", reasoning=f"Reason {n}") for n in range(30)]
    model.plays(lead=[calls(call("task", description="Long", prompt=brief)), ECHO], sub=[*steps, say("Done.")])
    send(chat, "[[play:lead]]")
    chat.get_by_text("Details").click()
    assert chat.locator(".brief").text_content() == brief
    model.open("go")
    chat.locator(".entries .call > summary").first.click()
    expect(chat.locator(".entries .call")).to_have_count(30)
    expect(chat.locator(".entries .call pre")).to_have_text([f"path: 0.txt\ncontent: {content}", "Wrote 0.txt."])
    expect(chat.locator(".entries .reasoning").last).to_contain_text("Reason 29")
    expect(chat.locator(".entries .i-spinner")).to_have_count(0)


def test_200_cards_turn_compact_and_can_be_filtered_opened_and_stopped(chat, thread, model):
    model.plays(lead=fan_out("sub", map(str, range(200))), sub=[say("found <tag>", gate="<tag>")])
    model.open(*map(str, range(190)))
    thread.start(max_concurrent_subagents=6, max_total_subagents=200)
    expect(chat.locator(".tally")).to_have_text("6 running, 4 queued, 190 done", timeout=30_000)
    chat.get_by_label("Filter by status").select_option("running")
    shown = chat.locator(".card:visible")
    expect(shown).to_have_count(6)
    expect(shown.first).to_contain_text("found 190")
    assert shown.first.bounding_box()["height"] < 60
    shown.first.locator(".steps > summary").click()
    shown.first.get_by_role("button", name="Stop task").click()
    expect(chat.locator(".tally")).to_have_text("6 running, 3 queued, 190 done, 1 stopped")
    expect(shown.last).to_contain_text("found 196")
    expect(shown.first).to_have_attribute("data-status", "cancelled")  # it is open


def test_a_retry_wait_shows_on_its_card(chat, model):
    model.plays(lead=fan_out("sub", "a"), sub=[say("Done.", faults=[500, 500])])
    send(chat, "[[play:lead]]")
    expect(chat.locator(".card .notice")).to_contain_text("500")


def test_ten_visible_tabs_all_stay_current_and_can_send(chat, thread, model):
    model.plays(lead=[say("answer <tag>")])
    tabs = [chat, *(chat.context.new_page() for _ in range(9))]
    for tab in tabs[1:]:
        tab.goto(chat.url)
        tab.wait_for_selector("body[data-ready]")
    send(tabs[0], "[[play:lead:a]]")
    for tab in tabs:
        expect(tab.locator(".reply")).to_have_text(["answer a"])


def test_a_long_conversation_opens_at_its_end_and_gets_the_rest(server, thread, model, visit):
    model.plays(lead=[say("answer <tag>")])
    for n in range(25):
        thread.wait(f"[[play:lead:{n}]]")
    page = visit(server, f"/threads/{thread.id}")
    expect(page.locator(".reply")).to_have_text([f"answer {n}" for n in range(25)])
    expect(page.get_by_text("answer 24")).to_be_in_viewport()


def test_an_error_shows_where_it_happened_and_keeps_what_was_typed(chat, model):
    model.plays(lead=fan_out("sub", "a"), sub=[calls(call("ask_user", question="Which?")), ECHO])
    send(chat, "[[play:lead]]")
    box(chat).fill("A draft")
    chat.get_by_role("button", name="Answer").click()
    expect(chat.locator(".question .problem")).to_have_text("The answer is empty.")
    chat.route("**/tasks/*/messages", lambda route: route.abort())
    chat.get_by_label("Message to this subagent").fill("Hurry")
    chat.keyboard.press("Enter")
    expect(chat.locator(".card > .problem")).to_contain_text("could not be reached")
    expect(chat.get_by_label("Message to this subagent")).to_have_value("Hurry")
    chat.reload()
    expect(box(chat)).to_have_value("A draft")


def test_the_timeline_splits_each_agents_time_and_counts_the_saving(chat, thread, model):
    work = [calls(call("bash", command="sleep 0.4"), wait=0.4), say("ok")]
    model.plays(lead=fan_out("sub", "abc"), sub=work)
    chat.locator("#toggle-timeline").click()
    expect(chat.locator("#timeline")).to_contain_text("Once work begins")
    thread.wait(max_concurrent_subagents=2)
    lanes = chat.locator(".lane[id]")
    expect(lanes).to_have_text(["The lead", "sub a", "sub b", "sub c"])
    expect(lanes.last).to_have_attribute("title", re.compile(r"Queued [\d.]+ s, Model [\d.]+ s, Tools [\d.]+ s"))
    took, one_by_one, saved = (float(text.split()[0]) for text in chat.locator(".sums dd").all_inner_texts())
    assert saved >= 0.7 and abs(one_by_one - took - saved) < 0.15


def test_cards_that_start_while_the_lead_writes_stay_as_they_are_when_it_is_done(visit, server, thread, model):
    briefs = calls(*(task("sub", tag) for tag in "abc"), text="Three parts.", hold=[3, "rest"])
    model.plays(lead=[briefs, say("Done.")], sub=[say("so far", gate="end")])
    page = visit(server, f"/threads/{thread.id}")
    thread.start()
    expect(page.locator(".card")).to_have_count(2)
    expect(page.get_by_text("Three parts.")).to_have_count(1)
    page.reload()
    page.locator(".card input").first.fill("half a thought")
    model.open("rest")
    expect(page.locator(".card")).to_have_count(3)
    expect(page.locator(".tally")).to_have_text("3 running")
    expect(page.locator(".card input").first).to_have_value("half a thought")
    model.open("end")
    expect(page.locator(".tally")).to_have_text("3 done")
    expect(page.get_by_text("Three parts.")).to_have_count(1)
