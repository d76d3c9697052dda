"""Research a question in a set of files, with Python code as the lead.

    python examples/deep_research.py "What went wrong, and what was done about it?" examples/*.txt

One long-lived reader takes each file. A critic looks for the biggest gap in their findings, the same
readers follow it up with their context intact, and a writer reports. The model comes from the usual settings.
"""

import asyncio
import sys
from pathlib import Path

from leadhand.app import open_leadhand
from leadhand.events import TurnEnded
from leadhand.gateway.services import Services
from leadhand.subagents.manager import OrchestrationManager


async def show_progress(manager: OrchestrationManager, thread: str) -> None:
    async for event, snapshot in await manager.subscribe(thread):
        if isinstance(event, TurnEnded) and event.agent != thread:
            name, tokens = snapshot.agents[event.agent].description, snapshot.usage.total_tokens
            print(f"{name}: {event.status} ({tokens:,} tokens so far)", file=sys.stderr)


async def research(app: Services, question: str, files: list[Path]) -> str:
    manager = app.manager
    thread = await manager.start_run(question)
    progress = asyncio.create_task(show_progress(manager, thread))

    async def ask(briefs: dict[str, str]) -> str:
        """Send each agent its brief, and gather the answers. A failure is passed on as one."""
        sent = [await manager.send(thread, agent, brief) for agent, brief in briefs.items()]
        outcomes = (await manager.wait(thread, sent, match="all")).values()
        return "\n\n".join(
            each.result if each.status == "completed" else f"(Failed: {each.error})" for each in outcomes
        )

    readers = {}
    for file in files:
        with file.open("rb") as content:
            (path,) = await app.runs.upload(thread, [(file.name, content)])
        readers[await manager.spawn(thread, description=f"Reader of {file.name}")] = path
    findings = await ask(
        {agent: f"Read {path}. What does it say on this? {question}" for agent, path in readers.items()}
    )

    critic = await manager.spawn(thread, description="Critic")
    gap = await ask({critic: f"Question: {question}\n\n{findings}\n\nWrite the one follow-up question most needed."})
    findings += "\n\n" + await ask(dict.fromkeys(readers, f"From the same file, answer this too: {gap}"))
    for agent in (*readers, critic):
        await manager.close(thread, agent)

    writer = await manager.spawn(thread, description="Writer")
    report = await ask({writer: f"Answer in a short report, from these findings only: {question}\n\n{findings}"})
    await manager.complete(thread, report)
    progress.cancel()
    return report


if __name__ == "__main__":
    if len(sys.argv) < 3:
        sys.exit(__doc__)
    with open_leadhand() as app:
        print(asyncio.run(research(app, sys.argv[1], [Path(name) for name in sys.argv[2:]])))
