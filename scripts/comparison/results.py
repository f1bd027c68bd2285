"""The samples, which are kept in a file so that sections can be run apart."""

import json
import statistics
from dataclasses import asdict, dataclass, field
from pathlib import Path

Sample = dict[str, float]  # a value for each unit


@dataclass
class Results:
    samples: dict[str, dict[str, list[Sample]]] = field(default_factory=dict)  # row, contender
    failures: dict[str, dict[str, str]] = field(default_factory=dict)
    machine: dict[str, str] = field(default_factory=dict)
    seed: int | None = None  # of the drawn cases

    @classmethod
    def load(cls, path: Path) -> "Results":
        return cls(**json.loads(path.read_text())) if path.exists() else cls()

    def save(self, path: Path) -> None:
        draft = path.with_suffix(".new")
        draft.write_text(json.dumps(asdict(self)))
        draft.replace(path)

    def forget(self, row: str) -> None:
        self.samples.pop(row, None)
        self.failures.pop(row, None)

    def add(self, row: str, contender: str, sample: Sample) -> None:
        self.samples.setdefault(row, {}).setdefault(contender, []).append(sample)

    def fail(self, row: str, contender: str, reason: str) -> None:
        self.samples.setdefault(row, {})
        self.failures.setdefault(row, {})[contender] = reason

    def failed(self, row: str, contender: str) -> bool:
        return contender in self.failures.get(row, {})

    def values(self, row: str, contender: str, unit: str | None = None) -> list[float]:
        """Of the sample's first unit, unless one is given. One failed round voids them all."""
        if self.failed(row, contender):
            return []
        samples = self.samples.get(row, {}).get(contender, [])
        if unit is None:
            return [next(iter(sample.values())) for sample in samples]
        return [sample[unit] for sample in samples if unit in sample]

    def median(self, row: str, contender: str, unit: str | None = None) -> float | None:
        values = self.values(row, contender, unit)
        return statistics.median(values) if values else None

    def rounds(self, row: str) -> int:
        return max(map(len, self.samples[row].values()), default=0)
