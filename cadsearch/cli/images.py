"""The commands that turn images into a cohort: detect and embed."""

from pathlib import Path
from typing import Annotated, Any

import typer

import cadsearch
from cadsearch.cli.flags import with_flags
from cadsearch.cli.output import AsJson, print_json, progress_bar, say
from cadsearch.data.layout import TableLayout
from cadsearch.errors import CadsearchError
from cadsearch.spec.options import FOR_THE_PAPERS


def detect(
    images: Annotated[Path, typer.Argument(help="A folder of PGM, PNG, TIFF or DICOM files.")],
    out: Annotated[Path, typer.Option(help="The Parquet file to write.")],
    truth: Annotated[
        Path | None,
        typer.Option(help="A CSV of image, patient and lesion circle, or mini-MIAS's Info.txt."),
    ] = None,
    overlays: Annotated[
        Path | None, typer.Option(help="A folder for pictures of the candidates and the truth.")
    ] = None,
    pixel_spacing: Annotated[
        float | None, typer.Option(help="Millimetres per pixel, for images that state none.")
    ] = None,
    max_candidates: Annotated[
        int, typer.Option(help="Keep this many per image at most, the strongest first.")
    ] = 50,
    exclude_calcifications: Annotated[
        bool,
        typer.Option(
            "--exclude-calcifications",
            help="Leave out patients whose only abnormalities are calcifications.",
            rich_help_panel=FOR_THE_PAPERS,
        ),
    ] = False,
    skip_tomosynthesis: Annotated[
        bool,
        typer.Option(
            "--skip-tomosynthesis",
            help="Judge patients who have tomosynthesis on their 2D views alone.",
        ),
    ] = False,
    encoding: Annotated[str, typer.Option(help="The truth file's text encoding.")] = "utf-8-sig",
    workers: Annotated[
        int | None, typer.Option(help="Images to work on at once (default: one per core).")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Turn a folder of mammograms into a cohort of candidate masses.

    Example: cadsearch detect images --truth Info.txt --out mias.parquet --overlays overlays
    """
    from cadsearch.workflows.detect import detect as run_detection

    with progress_bar("Images") as update:
        found = run_detection(
            images,
            out=out,
            truth=truth,
            overlays=overlays,
            pixel_spacing=pixel_spacing,
            max_candidates=max_candidates,
            exclude_calcifications=exclude_calcifications,
            skip_tomosynthesis=skip_tomosynthesis,
            encoding=encoding,
            workers=workers,
            on_progress=update,
        )
    if as_json:
        print_json(found.to_dict())
    else:
        say(f"Images      {found.images:,}")
        if found.visits > found.patients:
            say(f"Visits      {found.visits:,}")
        say(f"Candidates  {found.candidates:,} ({found.candidates / found.images:.1f} per image)")
        say(
            f"Patients    {found.patients:,} ({found.positive_patients:,} positive, "
            f"{found.negative_patients:,} negative, {found.unlabelled_patients:,} unlabelled)"
        )
        if found.skipped:
            say(f"Skipped     {len(found.skipped):,} files that are no mammograms for presentation")
        if found.excluded_patients:
            say(f"Left out    {found.excluded_patients:,} patients with calcifications only")
        if found.lesions:
            say(
                f"Lesions     {found.lesions_found:,} of {found.lesions:,} found "
                f"({found.lesions_found / found.lesions:.1%}; located, not calcifications)"
            )
        say(f"Written to  {found.out}")
    if found.unreadable:
        raise CadsearchError(
            f"{len(found.unreadable)} of {found.images + len(found.unreadable)} images could not "
            f"be read, as named above. {found.out} holds the rest, and a model will send the "
            "patients of those images to review."
        )


@with_flags(TableLayout)
def embed(
    source: Annotated[
        str,
        typer.Argument(
            help="A cohort with roi, a MedMNIST file, a table of files, or class folders."
        ),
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
        typer.Option(
            help="Resize images to this side (default: the backbone's, or 112 for small regions)."
        ),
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
