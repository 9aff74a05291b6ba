"""Runs, as benches/grid writes them, and the files in benches/results/ that keep them."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

OURS, COPY = "lookback", "copy"
FOLDER = Path(__file__).parent.parent / "results"

Record = dict[str, Any]


class Refused(Exception):
    """Bad input, to be reported without a traceback."""


@dataclass
class Run:
    header: Record
    rows: list[Record]

    @property
    def kind(self) -> str:
        if any("overhead" in row for row in self.rows):
            return "overheads"
        return "grid" if self.header["seed"] is None else "fresh"

    @property
    def machine(self) -> Record:
        return dict(self.header["machine"])

    @property
    def on_gpu(self) -> bool:
        return bool(self.machine["gpu"])

    @property
    def simulated(self) -> bool:
        return "simulator" in self.machine["device"]

    @property
    def date(self) -> str:
        return str(datetime.fromtimestamp(self.machine["started"], UTC).date())

    @property
    def hardware(self) -> str:
        """The GPU's model, or the CPU's and its SIMD level."""
        detail = str(self.machine["device"]).split("(", 1)[1].split(",")[0]
        # Virtual machines give several generations of CPU one name.
        return detail if self.on_gpu else f"{self.machine['cpu'] or 'CPU'}, {detail}"

    @property
    def stem(self) -> str:
        """`h100` for "NVIDIA H100 80GB HBM3"."""
        name = re.sub(r"\((R|TM)\)|@.*|NVIDIA|GeForce|Tesla|\bCPU |Processor", "", self.hardware)
        if self.on_gpu:
            name = re.split(r"[ -](?:\d+GB|SXM|PCI)", name)[0]
        return "-".join(re.findall(r"[a-z0-9]+", name.lower()))


def time_of(case: Record, name: str, clock: str = "us") -> float | None:
    outcome = case["times"].get(name, {})
    time: float | None = outcome.get(clock, outcome.get("us"))
    return time


def peers_of(case: Record) -> list[str]:
    return [name for name in case["times"] if name not in (OURS, COPY)]


def read_runs(paths: list[Path]) -> list[Run]:
    """Joins the parts of each run."""
    runs: dict[str, Run] = {}
    for path in paths:
        try:
            header, *rows = map(json.loads, path.read_text().splitlines())
            part = Run(header, rows)
            run = runs.setdefault(part.kind, Run(header | {"parts": []}, []))
            run.header["parts"].append(header["part"])
            same = all(run.machine[key] == part.machine[key] for key in ("device", "commit"))
        except (OSError, ValueError, KeyError, TypeError) as error:
            raise Refused(f"{path} is not a run's output: {error!r}") from error
        if not same or header["seed"] != run.header["seed"]:
            raise Refused(f"{path} is from another device, commit or seed than the files before it")
        run.rows += rows
        run.header.pop("part", None)
    return list(runs.values())


def check_recordable(run: Run) -> None:
    if run.simulated:
        raise Refused("the simulator's times are never recorded")
    if not run.header["grid_sizes"] or not run.machine["commit"]:
        raise Refused("only a run at the grid's own sizes, from a known commit, is recorded")
    if run.kind == "overheads":
        return
    timed = {case["name"] for case in run.rows if time_of(case, OURS)}
    planned, parts = run.header["whole"], run.header["parts"]
    # A GPU's grid takes long, so whole parts of it may stand for it. Nobody picks their cases.
    if run.on_gpu and all(parts):
        planned = sum(len(range(first - 1, planned, step)) for first, step in parts)
    if not len(timed) == len(run.rows) == planned:
        counts = f"{len(timed)} of {planned} cases, in {len(run.rows)} lines"
        raise Refused(f"only a whole run is recorded, and this one timed {counts}")
    if not run.header["peers"]:
        raise Refused("only a run with peers is recorded")
    # Without one of them, this crate would look better than it is.
    if absent := [name for name, got in run.header["peers"].items() if not isinstance(got, str)]:
        raise Refused(f"only a run with all its peers is recorded, and {absent} did not start")


def load(path: Path) -> dict[str, Run]:
    sections = json.loads(path.read_text())
    return {kind: Run(section["header"], section["rows"]) for kind, section in sections.items()}


def recorded() -> dict[Path, dict[str, Run]]:
    return {path: load(path) for path in sorted(FOLDER.glob("*.json"))}


def record(run: Run) -> Path:
    """Replaces the run of this kind in its machine's file, with one case to a line."""
    path = FOLDER / f"{run.stem}.json"
    runs = (load(path) if path.exists() else {}) | {run.kind: run}

    def section(kind: str) -> str:
        rows = ",\n".join(json.dumps(row, separators=(",", ":")) for row in runs[kind].rows)
        header = json.dumps(runs[kind].header | {"date": runs[kind].date})
        return f'"{kind}": {{"header": {header}, "rows": [\n{rows}\n]}}'

    FOLDER.mkdir(exist_ok=True)
    path.write_text("{\n" + ",\n".join(map(section, sorted(runs))) + "\n}\n")
    return path
