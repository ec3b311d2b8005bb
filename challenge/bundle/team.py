"""Who enters. Only the user can say."""

from dataclasses import dataclass
from pathlib import Path

from challenge.toml_files import as_dataclass, read_toml

_MOST_MEMBERS = 6


@dataclass(frozen=True, kw_only=True)
class Person:
    name: str = ""
    affiliation: str = ""
    email: str = ""
    codabench: str = ""  # the user name


@dataclass(frozen=True, kw_only=True)
class Team:
    name: str = ""
    members: tuple[Person, ...] = (Person(),)  # the leader first
    results_link: str = ""

    def __post_init__(self) -> None:
        if not 1 <= len(self.members) <= _MOST_MEMBERS:
            raise ValueError(f"a team has 1 to {_MOST_MEMBERS} members, not {len(self.members)}")

    def blanks(self) -> list[str]:
        """The keys that the organisers want, and the user has not given."""
        own = [key for key in ("name", "results_link") if not getattr(self, key)]
        theirs = [key for key in ("name", "affiliation", "email") if not all(getattr(x, key) for x in self.members)]
        theirs += ["codabench"] * (not any(person.codabench for person in self.members))
        return own + [f"members.{key}" for key in theirs]


def read_team(path: Path) -> Team:
    return as_dataclass(Team, read_toml(path), path)
