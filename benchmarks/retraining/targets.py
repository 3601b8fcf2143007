"""A figure beside its target."""

from dataclasses import dataclass, field


@dataclass
class Targets:
    missed: list[str] = field(default_factory=list)

    def at_least(self, what: str, figure: float, least: float, style: str) -> str:
        return self._shown(what, f"{figure:{style}}", figure >= least)

    def at_most(self, what: str, figure: float, most: float, style: str) -> str:
        return self._shown(what, f"{figure:{style}}", figure <= most)

    def _shown(self, what: str, text: str, is_met: bool) -> str:
        if not is_met:
            self.missed.append(f"{what}: {text}")
        return text if is_met else f"**{text}**"
