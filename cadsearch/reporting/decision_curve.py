"""Net benefit (Vickers and Elkin, 2006) of the stored threshold, as of any yes-or-no test."""

import numpy as np

from cadsearch.arrays import Floats
from cadsearch.evaluation.records import Verdict
from cadsearch.reporting import canvas, sentences
from cadsearch.reporting.canvas import BLUE, GREY, INK, Chart


def net_benefit(sensitivity: float, specificity: float, prevalence: float, risks: Floats) -> Floats:
    """Sick patients reviewed, less healthy ones weighed by the odds of each risk, per patient."""
    return sensitivity * prevalence - (1 - specificity) * (1 - prevalence) * risks / (1 - risks)


def decision_chart(verdict: Verdict, whom: str) -> Chart:
    outcome, threshold = verdict.outcome, verdict.threshold
    prevalence = outcome.positives / (outcome.positives + outcome.negatives)
    specificity = outcome.cleared_negatives / outcome.negatives
    highest = min(max(1.5 * prevalence, 0.1), 0.6)
    risks = np.linspace(highest / 200, highest, 200)
    everyone = net_benefit(1, 0, prevalence, risks)
    found, promised = 1 - outcome.missed / outcome.positives, threshold.sensitivity_bound
    status = "estimated" if threshold.is_estimate else "promised"
    strategies = {
        "Model, as measured": (net_benefit(found, specificity, prevalence, risks), BLUE, "-"),
        f"Model, as {status}": (net_benefit(promised, specificity, prevalence, risks), BLUE, "--"),
        "Review all": (everyone, GREY, "-"),
        "Review none": (np.zeros_like(risks), INK, ":"),
    }
    drawing, (benefit, avoided) = canvas.panels(2, 2.3)
    for name, (values, colour, line) in strategies.items():
        benefit.plot(risks, values, color=colour, linestyle=line, label=name)
        spared = 100 * (values - everyone) * (1 - risks) / risks
        avoided.plot(risks, spared, color=colour, linestyle=line)
    benefit.set(ylim=(-0.1 * prevalence, 1.05 * prevalence), ylabel="Net benefit")
    most = max(110 * specificity * (1 - prevalence), 10)
    avoided.set(ylim=(-0.2 * most, most), ylabel="Net reviews avoided per 100")
    for axes in (benefit, avoided):
        axes.set(xlim=(0, highest), xlabel="Risk at which a review is worth it")
        axes.grid(axis="y")
    canvas.legend_above(drawing, list(zip(strategies, benefit.lines, strict=True)))
    caption = (
        f"The model's decisions at its one threshold, on {whom}. It helps at risks where it lies "
        "above both other policies. These patients set the threshold, so the measured sensitivity "
        f"flatters it: the dashed line takes the {status} {sentences.bound(threshold)} instead. "
        f"Both hold only where {prevalence:.0%} of patients are positive, as here."
    )
    return Chart("decision-curve", "Decision curve", caption, drawing)
