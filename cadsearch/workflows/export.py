"""Exporting a model to a folder that needs no store."""

from pathlib import Path

from cadsearch.spec.arguments import Arguments
from cadsearch.spec.options import StoreOptions
from cadsearch.workflows.model_folder import claim_folder, write_folder
from cadsearch.workflows.signatures import public
from cadsearch.workflows.stored_model import opened


@public(StoreOptions)
def export(model_uri: str | Path, folder: str | Path, *, options: Arguments) -> Path:
    """Write a model, its card and an example request to a folder, which needs no store.

    The folder then stands for the model's URI. None of the model's code is run.
    """
    with opened(model_uri, options) as model:
        target = claim_folder(folder, "export", model.files)
        with model.scrubbed() as clean:
            write_folder(clean.files, model.origin(), target, "export")
    return target
