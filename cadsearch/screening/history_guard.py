"""Whether a patient, or a whole file, lacks the earlier visits that a model needs."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from cadsearch.arrays import ArrayRecord, Floats, Mask
from cadsearch.data.visits import Visits
from cadsearch.screening.ranges import rounded
from cadsearch.screening.signs import Signs, are_too_many

_NEARLY_ALL = 0.9
_USUAL = 0.995  # of the patients, who begin and return no later than the limits


@dataclass(frozen=True, eq=False)
class HistoryGuard(ArrayRecord):
    """How the training patients' histories began.

    Visits that are counted, as hours since admission are, show what is missing for each patient.
    Dates show it only for a whole file, in which hardly anybody has come before.

    Attributes:
        usual_start, latest_start, longest_step: Of counted visits, and NaN for any others.
        share_short: That of the patients whose history would look cut, although it is whole.
    """

    usual_start: float
    latest_start: float
    longest_step: float
    share_short: float = 1.0

    @classmethod
    def fit(cls, visits: Visits) -> Self:
        if not visits.column:
            return cls(np.nan, np.nan, np.nan)
        starts = visits.times[visits.firsts]
        steps = _steps(visits)[visits.earlier > 0]
        limits = np.full(3, np.nan)
        if len(steps) and 0 <= np.median(starts) <= np.median(steps):
            longest = visits.by_person(np.nan_to_num(_steps(visits)))
            latest = np.array([np.quantile(starts, _USUAL), 2 * np.quantile(longest, _USUAL)])
            limits = np.r_[np.median(starts), latest]
        guard = cls(*rounded(limits, limits, np.ceil).tolist())
        # On any one day, those who come for the first time have no history either.
        newcomers = 0 if guard._are_counted(visits) else len(starts) / len(visits.persons)
        share = max(float(np.mean(guard._look_cut(visits))), newcomers)
        return replace(guard, share_short=min(float(np.ceil(100 * share) + 1) / 100, 1))

    def widened(self, site: Visits) -> Self:
        """The guard once it has also learnt how another site's histories begin."""
        if self._are_counted(site) and site.is_latest.all():
            return self  # nobody there comes back, so its steps cannot show how visits are counted
        own = self.fit(site)
        start, step = np.maximum(
            [self.latest_start, self.longest_step], [own.latest_start, own.longest_step]
        )
        return type(self)(own.usual_start, start, step, own.share_short)

    def follow_a_hole(self, visits: Visits) -> Mask:
        """The visits before which some are evidently missing."""
        if not visits.column:
            return np.zeros(len(visits.persons), bool)
        starts_late = (visits.earlier == 0) & (visits.times > self.latest_start)
        return np.asarray(starts_late | (_steps(visits) > self.longest_step))

    def missing_from(self, visits: Visits) -> str | None:
        """Why the file as a whole seems to lack earlier visits, if it does."""
        look_cut = self._look_cut(visits)
        usual = self.share_short
        count = int(look_cut.sum())
        persons = len(look_cut)
        if not are_too_many(count, persons, usual, (1 + usual) / 2):
            return None
        sign = "begin late" if self._are_counted(visits) else "have no earlier visit"
        return f"{count / persons:.0%} of its patients {sign}, where at most {usual:.0%} is usual"

    def sign(self, visits: Visits) -> Signs:
        """Whose history looks cut. Sent one by one, every patient of a ward does so at first."""
        allowed = max((1 + self.share_short) / 2, _NEARLY_ALL)
        words = "come without their earlier visits"
        return Signs.single(words, self._look_cut(visits), self.share_short, allowed)

    def _are_counted(self, visits: Visits) -> bool:
        return bool(visits.column) and not np.isnan(self.usual_start)

    def _look_cut(self, visits: Visits) -> Mask:
        if self._are_counted(visits):
            return visits.times[visits.firsts] > self.usual_start
        return visits.is_latest[visits.firsts]


def _steps(visits: Visits) -> Floats:
    """The time since the visit before, or NaN."""
    with np.errstate(invalid="ignore"):  # between undated visits
        return np.where(visits.earlier > 0, np.diff(visits.times, prepend=0), np.nan)
