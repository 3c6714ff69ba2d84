"""predict's page. It goes to the file that the user names, and nowhere else."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from cadsearch.data.cohort import Cohort
from cadsearch.data.parsing.roles import IMAGE_ID
from cadsearch.data.writing import replacing
from cadsearch.errors import InputError, require_extra
from cadsearch.metrics.threshold import Threshold
from cadsearch.screening.explanation import Explanation
from cadsearch.workflows.places import WORKLIST, claim_page

log = logging.getLogger(__name__)


class WorklistFile:
    """Refuses a place or a folder of images before any patient is scored."""

    def __init__(self, page: str | Path, images: str | Path | None) -> None:
        self._path, self._images = claim_page(WORKLIST, page), None
        if images is not None:
            require_extra("imaging", "--images")
            from cadsearch.reporting.marked_images import Images

            self._images = Images(Path(images).expanduser())

    def check(self, cohort: Cohort) -> None:
        if self._images and IMAGE_ID not in cohort.candidates:
            raise InputError(f"--images needs a column {IMAGE_ID!r}, and {cohort.name} has none.")

    def write(
        self,
        decisions: pd.DataFrame,
        explanations: Mapping[str, Explanation],
        *,
        data: str,
        model_uri: str,
        threshold: Threshold,
        warnings: Sequence[str],
    ) -> None:
        from cadsearch.reporting.worklist import Worklist  # loads matplotlib

        worklist, views = Worklist.of(decisions, explanations), {}
        if images := self._images:
            views = {e.patient: images.views(e.explanation.places) for e in worklist.pictured}
            if images.failures:
                log.warning(f"Images that are not shown: {images.failures:,}. The page says why.")
        with replacing(self._path) as draft:
            draft.write_text(worklist.html(data, model_uri, threshold, warnings, views), "utf-8")
        log.info(f"Wrote {self._path}, which holds patient data.")
