import re

import pytest

from tests.support.plays import ECHO, call, calls, say, task, write

TEXT = "Größe: 5 m²\nThe café on the Straße costs 5 € a day.\n"


def test_writing_listing_finding_and_editing(results):
    assert results(
        call("ls"),
        write("src/a.py", "one\ntwo\ntwo\n"),
        write("/b.md", "Two"),
        call("ls"),
        call("glob", pattern="**/*.py"),
        call("grep", pattern="(?i)^two$", glob="*.{md,txt}"),
        call("grep", pattern="o$", path="src"),
        call("edit_file", path="src/a.py", old_string="two", new_string="2"),
        call("edit_file", path="src/a.py", old_string="two", new_string="2", replace_all=True),
        call("read_file", path="src/a.py"),
        call("read_file", path="a.py"),
    ) == [
        "The folder is empty.",
        "Wrote src/a.py.",
        "Wrote b.md.",
        "b.md (3 bytes)\nsrc/",
        "src/a.py",
        "b.md:1: Two",
        "src/a.py:2: two\nsrc/a.py:3: two",
        "old_string occurs 2 times in src/a.py. Add lines around it, or set replace_all.",
        "Edited src/a.py.",
        "one\n2\n2\n",
        "There is no file a.py. Did you mean src/a.py?",
    ]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_a_file_as_people_save_it_reads_the_same_and_keeps_its_form(thread, results, encoding, line_end):
    thread.upload(("a.txt", TEXT.replace("\n", line_end).encode(encoding)))
    edit = call("edit_file", path="uploads/a.txt", old_string="m²\nThe", new_string="m²\nOur")
    assert results(call("read_file", path="uploads/a.txt"), edit)[0] == TEXT
    assert thread.file("uploads/a.txt").content == TEXT.replace("The", "Our").replace("\n", line_end).encode(encoding)


def test_gbk_is_read_and_a_binary_file_is_named_as_such(thread, results):
    thread.upload(("a.txt", "测试".encode("gbk")), ("b.png", b"\x89PNG\r\n\x1a\n\0\0\0\0"))
    text, image = results(call("read_file", path="uploads/a.txt"), call("read_file", path="uploads/b.png"))
    assert text == "测试" and "binary" in image


def test_a_coloured_log_is_text(thread, results):
    log = "\x1b[32mINFO\x1b[0m café started\n" * 200
    thread.upload(("a.log", log))
    assert results(call("read_file", path="uploads/a.log")) == [log]


def test_a_long_file_is_read_in_parts_that_add_up(thread, results):
    text = "".join(f"line {n}\n" for n in range(8000))
    thread.upload(("long.txt", text))
    (first,) = results(call("read_file", path="uploads/long.txt"))
    offset = int(re.search(r"offset=(\d+)", first)[1])
    (second,) = results(call("read_file", path="uploads/long.txt", offset=offset))
    assert first[:offset] + second == text


def test_no_path_or_link_leads_out_of_the_workspace(server, thread, results, tmp_path):
    (secret := tmp_path / "secret.txt").write_text("hidden")
    thread.upload(("a.txt", "text"))
    (server.data / "workspaces" / thread.id / "link").symlink_to(secret)
    *refused, found, bad_pattern, in_a_file = results(
        call("read_file", path="../../leadhand.db"),
        call("read_file", path="link"),
        write("link"),
        write("../x"),
        call("ls", path=".."),
        call("grep", pattern="hidden"),
        call("grep", pattern="("),
        write("uploads/a.txt/b"),
    )
    assert all("outside the workspace" in result for result in refused)
    assert (found, secret.read_text(), thread.file("link").status_code) == ("No line matches.", "hidden", 422)
    assert "regular expression" in bad_pattern
    assert "Not a directory" in in_a_file and str(server.data) not in in_a_file


def test_one_agent_cannot_overwrite_what_another_wrote_without_reading_it(thread, model):
    second = [calls(write("notes.md", "2")), calls(call("read_file", path="notes.md")), calls(write("notes.md", "1 2"))]
    model.plays(
        lead=[calls(task("first")), calls(task("second")), ECHO],
        first=[calls(write("notes.md", "1")), say("ok")],
        second=[*second, say("ok")],
    )
    thread.wait()
    assert f"Not written: agent {thread.tasks()[0]['task_id']}" in model.heard("second", turn=1)
    assert thread.file("notes.md").text == "1 2"
