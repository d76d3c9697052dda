"""Loading a skill."""

from collections.abc import Mapping

from leadhand.errors import NotFound
from leadhand.settings import Role
from leadhand.skills.library import Skill
from leadhand.state.reports import listed
from leadhand.tools.tool import Use, tool
from leadhand.workspace.folder import SKILLS


def skills_of(role: Role, library: Mapping[str, Skill]) -> dict[str, Skill]:
    return {name: skill for name, skill in library.items() if role.skills is None or name in role.skills}


@tool(repeatable=True)
def load_skill(use: Use, name: str) -> str:
    """Get the instructions of one of your skills."""
    skills = skills_of(use.turn.role, use.kit.skills)
    if not (skill := skills.get(name.strip())):
        raise NotFound(f"There is no skill {name!r}. Yours are: {', '.join(skills)}.")
    folder, names = f"{SKILLS}/{skill.name}", []
    for file in skill.resources():
        names.append(file.relative_to(skill.folder).as_posix())
        copy = use.workspace.locate(f"{folder}/{names[-1]}")
        use.workspace.write(copy, file.read_bytes(), expected=None, mode=file.stat().st_mode | 0o600)
    return skill.instructions + (f"\n\n[This skill's files are in {folder}/: {listed(names)}]" if names else "")
