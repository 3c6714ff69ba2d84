"""A sweep's proposals and trials, without the store, which would cost more than they do."""

from functools import partial
from unittest.mock import patch

import numpy as np

from cadsearch.data.layout import TableLayout
from cadsearch.evaluation.cross_validation import Validator
from cadsearch.evaluation.records import Trial
from cadsearch.evaluation.threads import limited_threads
from cadsearch.search.proposals import Proposer
from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import SWEEP_OPTIONS, SplitOptions
from cadsearch.spec.overrides import load_space
from cadsearch.workflows.sweeping.partition import partition
from cadsearch.workflows.sweeping.plan import plan_sweep

OPTIONS = {"trials": 30, "folds": 2}  # TPE makes its first proposal at trial 18
OUTCOME = {"number", "state", "params", "value", "folds"}


class Replay:
    def __init__(self, space, data):
        arguments = Arguments(OPTIONS, *SWEEP_OPTIONS)
        sides = partition(data, arguments[TableLayout], arguments[SplitOptions])
        plan = self._plan = plan_sweep(load_space(space, {}), sides, arguments, "")
        self.name = plan.facts.name
        self._proposer = Proposer(plan.space, plan.spec, plan.budget, ())
        self._validator = Validator(plan.brief)

    def propose(self):
        # TPE sorts equal values, and NumPy leaves those in an order that depends on the processor.
        with patch.object(np, "argsort", partial(np.argsort, kind="stable")):
            return dict(self._proposer.propose().params)

    def learn(self, outcome):
        self._proposer.learn(Trial(**outcome))

    def one_thread(self):
        return limited_threads(1, self._plan.brief.imports)

    def run(self, number, params):
        return self._validator.run(number, params, {}).trial.model_dump(include=OUTCOME)
