"""Taking a conversation back to just before one of the user's messages. The log keeps what came after."""

from collections.abc import Mapping

from leadhand.events import TurnEnded
from leadhand.state.agent import Agent, Mail, Step


def started_since(lead: Agent, message: Mail) -> list[Agent]:
    return [child for step in lead.steps(lead.history.index(message)) for child in step.children]


def instructed_since(lead: Agent, message: Mail) -> list[Agent]:
    """The tasks that are at work on something that the lead told them after the message."""
    return [
        child
        for child in lead.children
        if any(
            mail.sent.sender == "agent" and mail.sent.seq > message.sent.seq for mail in child.working_on + child.inbox
        )
    ]


def rewind(lead: Agent, message: Mail, mail: Mapping[str, Mail]) -> None:
    dropped, cut = started_since(lead, message), lead.history.index(message)
    for agent in (each for child in dropped for each in child.subtree()):
        agent.closed = agent.is_discarded = True
    lead.children = [child for child in lead.children if not child.is_discarded]

    # An earlier task may have reported since. Its result must reach the lead again.
    heard: list[Mail] = []
    for entry in lead.history[cut:]:
        if isinstance(entry, Step):
            heard += [mail[notice] for result in entry.results.values() for notice in result.reported]
        elif isinstance(entry, Mail):
            heard.append(entry)
    kept = {child.id for child in lead.children}
    lead.inbox = [each for each in heard + lead.inbox if each.about and each.about.agent in kept]
    for notice in lead.inbox:
        notice.wakes, notice.outcome = False, None

    del lead.history[cut:]
    lead.turn_start = lead.input_start = cut
    lead.outcome = next((entry for entry in reversed(lead.history) if isinstance(entry, TurnEnded)), None)
    lead.plans = {position: todos for position, todos in lead.plans.items() if position <= cut}
    lead.seen, lead.just_read = {}, {}
    if lead.summarised_at > cut:
        lead.summary, lead.summarised_at = None, 0
