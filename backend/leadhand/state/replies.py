"""How a reply grows: from live text, through the calls that are dispatched early, to a step of the history."""

import msgspec

from leadhand import events as ev
from leadhand.state.agent import Agent, Draft, Step


def extend_draft(agent: Agent, delta: ev.Delta) -> None:
    if not agent.draft or agent.draft.reply_id != delta.reply_id:
        agent.draft = Draft(delta.reply_id)
    agent.draft.text += delta.text
    agent.draft.reasoning += delta.reasoning
    agent.draft.notice, agent.draft.progress = delta.notice, delta.progress


def extend_begun(agent: Agent, more: ev.Reply) -> None:
    step = agent.begun = agent.begun or Step(more.id, msgspec.structs.replace(more, calls=[]), {})
    step.open.update((call.id, call) for call in more.calls)
    step.reply = msgspec.structs.replace(
        more if more.text or more.reasoning else step.reply, calls=[*step.open.values()]
    )


def add_reply(agent: Agent, reply: ev.Reply) -> None:
    step = agent.begun or Step(reply.id, reply, {})
    step.reply, step.open = reply, {call.id: call for call in reply.calls}
    agent.history.append(step)
    agent.replies_made += 1
    agent.draft, agent.begun, agent.answers = None, None, {}
    agent.seen |= agent.just_read
    agent.just_read.clear()


def completes_step(agent: Agent, event: ev.Event) -> bool:
    is_last_result = isinstance(event, ev.ToolFinished) and not agent.open_calls
    return is_last_result or isinstance(event, ev.MailRead | ev.Replied | ev.Rewound)
