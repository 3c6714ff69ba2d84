"""Which worker ran which trial, and when."""

from collections.abc import Sequence

from matplotlib.patches import Patch

from cadsearch.evaluation.records import Trial
from cadsearch.reporting import canvas
from cadsearch.reporting.canvas import BLUE, INK, VERMILION, Chart
from cadsearch.reporting.sentences import counted

Process = tuple[str, int]  # a host, and a process id there

_PAUSE_SECONDS = 10
_MOST_NAMED_LANES = 24
_COLOURS = {"finished": BLUE, "pruned": "#bbbbbb", "failed": VERMILION}


def timeline_chart(trials: Sequence[Trial]) -> Chart:
    (starts, pauses), lane_of = without_pauses(trials), lanes(trials)
    rows = sorted(set(lane_of.values()))
    end = max(starts[trial.number] + trial.seconds for trial in trials)
    unit, size = (
        ("Hours", 3600) if end > 18_000 else ("Minutes", 60) if end > 300 else ("Seconds", 1)
    )
    drawing, [axes] = canvas.panels(1, 0.4 + 0.22 * min(len(rows), _MOST_NAMED_LANES))
    is_crowd = len(trials) > canvas.CROWD
    for row, lane in enumerate(rows):
        own = [trial for trial in trials if lane_of[trial.host, trial.worker] == lane]
        axes.broken_barh(
            [(starts[trial.number] / size, trial.seconds / size) for trial in own],
            (row - 0.35, 0.7),
            facecolors=[_COLOURS[trial.state] for trial in own],
            edgecolor="white",
            linewidth=0 if is_crowd else 0.5,
            rasterized=is_crowd,
        )
    for pause in pauses:
        axes.axvline(pause / size, color=INK, linewidth=0.8, linestyle=":")
    hosts = sorted({host for host, _ in rows if host})
    names = [_lane_name(host, place, hosts) for host, place in rows]
    canvas.name_rows(axes, names)
    if len(rows) > _MOST_NAMED_LANES:
        axes.set(yticks=[], ylabel=counted(len(rows), "worker"))
    axes.set_xlim(left=0)
    axes.set_xlabel(f"{unit} since the first trial began{', without pauses' * bool(pauses)}")
    states = [state for state in _COLOURS if any(trial.state == state for trial in trials)]
    if states[1:]:
        canvas.legend_above(drawing, [(s.capitalize(), Patch(color=_COLOURS[s])) for s in states])
    caption = f"One bar per trial, on {counted(max(len(hosts), 1), 'machine')}."
    caption += " A dotted line stands for a pause, such as before a resume." * bool(pauses)
    return Chart("worker-timeline", "Worker timeline", caption, drawing)


def without_pauses(trials: Sequence[Trial]) -> tuple[dict[int, float], list[float]]:
    """Each trial's start, on a clock that stops during long pauses, and where it stopped."""
    in_order = sorted(trials, key=lambda trial: trial.started)
    origin = busy_until = in_order[0].started
    starts, pauses = {}, []
    for trial in in_order:
        if trial.started - busy_until > _PAUSE_SECONDS:
            pauses.append(busy_until - origin)
            origin += trial.started - busy_until
        starts[trial.number] = trial.started - origin
        busy_until = max(busy_until, trial.started + trial.seconds)
    return starts, pauses


def lanes(trials: Sequence[Trial]) -> dict[Process, tuple[str, int]]:
    """A process takes over the lane of one that has ended, so that a resume adds no lanes."""
    spans: dict[Process, tuple[float, float]] = {}
    for trial in sorted(trials, key=lambda trial: trial.started):
        first, _ = spans.get((trial.host, trial.worker), (trial.started, 0))
        spans[trial.host, trial.worker] = first, trial.started + trial.seconds
    taken_until: dict[tuple[str, int], float] = {}
    lane_of = {}
    for (host, worker), (first, last) in spans.items():
        place = 1
        while taken_until.get((host, place), first) > first:
            place += 1
        lane_of[host, worker], taken_until[host, place] = (host, place), last
    return lane_of


def _lane_name(host: str, place: int, hosts: list[str]) -> str:
    if not host:
        return "Lost worker"
    return f"Machine {hosts.index(host) + 1}, worker {place}" if hosts[1:] else f"Worker {place}"
