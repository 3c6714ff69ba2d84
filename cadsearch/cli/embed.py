"""cadsearch embed"""

from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import with_flags
from cadsearch.cli.output import AsJson, print_json, progress_bar, say
from cadsearch.data.layout import TableLayout
from cadsearch.errors import CadsearchError


@with_flags(TableLayout)
def embed(
    source: Annotated[
        str, typer.Argument(help="A cohort with roi, a MedMNIST file, or a table of image files.")
    ],
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")],
    images: Annotated[Path | None, typer.Option(help="The folder of the table's images.")] = None,
    image_column: Annotated[
        str | None, typer.Option(help="The table's column of their file names.")
    ] = None,
    backbone: Annotated[
        str, typer.Option(help="A Hugging Face model, as NAME or NAME@REVISION, or its folder.")
    ] = "facebook/dinov2-small",
    size: Annotated[
        int | None,
        typer.Option(help="Resize images to this side (default: 112 for small regions, else 224)."),
    ] = None,
    as_json: AsJson = False,
    **options: Any,
) -> None:
    """Turn images into a cohort of a pretrained backbone's features.

    Example: cadsearch embed scans.csv --images scans --image-column file --out cohort.parquet
    """
    with progress_bar("Images") as update:
        made = cadsearch.embed(
            source,
            out=out,
            images=images,
            image_column=image_column,
            backbone=backbone,
            size=size,
            on_progress=update,
            **options,
        )
    if as_json:
        print_json(made.to_dict())
    else:
        resumed = f" ({made.resumed:,} from an interrupted run)" if made.resumed else ""
        say(f"Images      {made.images:,}{resumed}")
        say(
            f"Patients    {made.patients:,} ({made.positive_patients:,} positive, "
            f"{made.negative_patients:,} negative, {made.unlabelled_patients:,} unlabelled)"
        )
        say(f"Features    {made.features:,} ({made.embedding_features:,} from the backbone)")
        say(f"Backbone    {made.provenance['backbone']}, on {made.device}")
        say(f"Written to  {made.out}")
    if made.unreadable:
        raise CadsearchError(
            f"{len(made.unreadable)} of {made.images + len(made.unreadable)} images could not be "
            f"read, as named above. {made.out} holds the rest, and a model will send the patients "
            "of those images to review."
        )
