"""An agent's history as the messages that its model sees."""

import json
from collections.abc import Sequence

from langchain_core.messages import AIMessage, AnyMessage, HumanMessage, ToolMessage

from leadhand import events as ev
from leadhand.agents.context import TurnContext
from leadhand.models.reply import as_message
from leadhand.models.request import IMAGE_TOKENS
from leadhand.state.agent import HistoryEntry, Mail, Step
from leadhand.state.reports import RUNTIME
from leadhand.text import estimate_tokens, head_within
from leadhand.tools import pictures


def messages_of(context: TurnContext) -> list[AnyMessage]:
    """A step with open calls is left out: the journal hands it to the graph as the model's next reply."""
    agent = context.turn.agent
    messages: list[AnyMessage] = [HumanMessage(agent.summary.text, id="summary")] if agent.summary else []
    # A role's middleware may change messages in place.
    known, context.memo.messages = {} if context.turn.role.middleware else context.memo.messages, {}
    for entry in agent.history[agent.summary.covers if agent.summary else 0 :]:
        if isinstance(entry, ev.Event) or (isinstance(entry, Mail) and entry.about):  # a notice is cut to fit
            messages += _render(entry, context)
        elif not (isinstance(entry, Step) and entry.open):
            messages += context.memo.messages.setdefault(entry.id, known.get(entry.id) or _render(entry, context))
    for message in messages if agent.revisions else ():
        if message.id in agent.revisions:
            message.content = agent.revisions[message.id]
    return messages


def tokens_in(entries: Sequence[HistoryEntry], context: TurnContext) -> int:
    messages = [message for entry in entries for message in _render(entry, context)]
    shown = sum(len(message.additional_kwargs.get("images", ())) for message in messages)
    texts = (f"{message.content}{getattr(message, 'tool_calls', '')}" for message in messages)
    return sum(map(estimate_tokens, texts)) + shown * IMAGE_TOKENS


def result_message(call: ev.Call, result: ev.ToolFinished, context: TurnContext) -> ToolMessage:
    status = "error" if result.failed else "success"
    message = ToolMessage(result.text, id=call.id, tool_call_id=call.id, name=call.name, status=status)
    if result.images:
        message.additional_kwargs["images"] = [str(pictures.file_of(context.workspace, name)) for name in result.images]
    return message


def _render(entry: HistoryEntry, context: TurnContext) -> list[AnyMessage]:
    match entry:
        case Step(reply=reply):
            return [as_message(reply), *(result_message(call, entry.results[call.id], context) for call in reply.calls)]
        case Mail(sent=sent):
            earlier: list[AnyMessage] = [
                (HumanMessage if said.role == "user" else AIMessage)(said.text, id=f"{sent.id}-{position}")
                for position, said in enumerate(sent.earlier)
            ]
            return [*earlier, HumanMessage(_mail_text(entry, context), id=sent.id)]
        case ev.Reminded():
            return [HumanMessage(RUNTIME + entry.text, id=f"event-{entry.seq}")]
        case ev.TurnEnded(status="cancelled" | "timed_out"):
            return [HumanMessage(f"{RUNTIME}Your work above was cut short. {entry.error}", id=f"event-{entry.seq}")]
    return []


def _mail_text(mail: Mail, context: TurnContext) -> str:
    text = mail.sent.text
    if mail.about:
        head = head_within(text, context.room_per_result(mail.read_among))
        return RUNTIME + (text if head == text else f"{head}\n[Cut here. Ask for the task's result to get all of it.]")
    return text_of(mail.sent)


def text_of(sent: ev.MailSent) -> str:
    if sent.schema:
        schema = json.dumps(sent.schema, ensure_ascii=False)
        return f"{sent.text}\n\n{RUNTIME}Your last message must be JSON alone, and meet this JSON Schema: {schema}"
    if sent.files:
        return f"{sent.text}\n\nUploaded files:\n" + "\n".join(f"- {path}" for path in sent.files)
    return sent.text
