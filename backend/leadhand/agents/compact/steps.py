"""Decides an agent's next reply: delegate, read, answer, or save the answer."""

import itertools

import msgspec
from langchain.agents.middleware import ModelResponse

from leadhand import events as ev
from leadhand.agents.compact import choices, view
from leadhand.agents.context import CallModel, Request, Response, TurnContext
from leadhand.errors import InvalidInput
from leadhand.models.calls import call_id_at
from leadhand.models.reply import as_message, reply_in
from leadhand.state.agent import Agent, HistoryEntry, Mail, Step

ToolUse = tuple[str, ev.Json]


async def call_model(request: Request, handler: CallModel) -> Response:
    context = request.runtime.context
    agent, chooser = context.turn.agent, choices.Chooser(context)
    allowed = set() if request.tool_choice == "none" else {getattr(tool, "name", "") for tool in request.tools}

    if outcome := _outcome_of_saving(agent):
        reply = ev.Reply(ev.new_id(), outcome)
    elif uses := await _gather(context, chooser, allowed):
        reply = _with_calls(ev.Reply(ev.new_id()), uses)
    else:
        reply = await _answer(request, handler, chooser, may_save="write_file" in allowed and not agent.parent)
    reply = msgspec.structs.replace(reply, usage=reply.usage + chooser.usage, model=context.model.model)
    return ModelResponse([as_message(reply)])


async def _gather(context: TurnContext, chooser: choices.Chooser, allowed: set[str]) -> list[ToolUse]:
    """The calls that fetch what a new input needs."""
    agent, inputs = context.turn.agent, _new_inputs(context.turn.agent)
    if not inputs:
        return []
    files = _known_files(context)
    if agent.parent:
        said = "\n".join(entry.text for entry in _inputs(agent.history))
        read = {call.args["path"] for call, result in view.results_of(agent.steps(), "read_file") if not result.failed}
        wanted = [path for path in files if choices.mentions(said, path) and path not in read]
    else:
        text = "\n".join(each.text for each in inputs)
        # Other files are left out: shown them, the model has them all read again at a word of thanks.
        named = [path for path in files if choices.mentions(text, path.rpartition("/")[2])]
        wanted = list(dict.fromkeys([*(path for each in inputs for path in each.files), *named]))
        if "task" in allowed:
            tasks = await chooser.plan(text, wanted)
            return [("task", {"description": task.title, "prompt": task.brief}) for task in tasks]
    return [("read_file", {"path": path}) for path in wanted if "read_file" in allowed]


async def _answer(request: Request, handler: CallModel, chooser: choices.Chooser, may_save: bool) -> ev.Reply:
    context = request.runtime.context
    agent = context.turn.agent
    steps = agent.steps(agent.turn_start)
    results = [result for step in steps for result in step.results.values()]
    if results and all(result.failed for result in results):  # the model would make up what it was not shown
        raise InvalidInput(" ".join(view.gaps(steps)))

    response = await handler(request.override(tools=[], messages=view.without_tools(request.messages)))
    reply = reply_in(response.result[0])
    if not reply.text.strip():
        return reply
    if may_save and reply.finish == "stop":
        said = "\n".join(each.text for each in _inputs(agent.history[agent.turn_start :]))
        if path := await chooser.file_to_save(said, _known_files(context)):
            reply = _with_calls(reply, [("write_file", {"path": path, "content": reply.text.strip() + "\n"})])
    if note := "".join(f"\n\nNote: {gap}" for gap in view.gaps(steps) if gap not in reply.text):
        context.turn.write(reply.id, note)
        reply = msgspec.structs.replace(reply, text=reply.text + note)
    return reply


def _outcome_of_saving(agent: Agent) -> str:
    saves = view.results_of([agent.last_step] if agent.last_step else [], "write_file")
    return " ".join(result.text for _, result in saves)


def _inputs(history: list[HistoryEntry]) -> list[ev.MailSent]:
    return [entry.sent for entry in history if isinstance(entry, Mail) and not entry.about]


def _new_inputs(agent: Agent) -> list[ev.MailSent]:
    """What has been asked of the agent in this turn since its last whole reply."""
    latest = itertools.takewhile(
        lambda entry: not isinstance(entry, Step) or entry.reply.finish == "interrupted",
        reversed(agent.history[agent.turn_start :]),
    )
    return _inputs([*latest][::-1])


def _known_files(context: TurnContext) -> list[str]:
    state = context.turn.state
    return list(dict.fromkeys([*state.uploads, *state.lead.files]))


def _with_calls(reply: ev.Reply, uses: list[ToolUse]) -> ev.Reply:
    calls = [ev.Call(call_id_at(reply.id, position), name, args) for position, (name, args) in enumerate(uses)]
    return msgspec.structs.replace(reply, calls=calls)
