"""`ooddetect audit` and `ooddetect ablate`."""

import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from ooddetect.cli import options, terminal
from ooddetect.cli.fit import Config
from ooddetect.cli.options import COMPUTING, Inputs, SkipErrors, option, protect, shared_options
from ooddetect.errors import InputError

if TYPE_CHECKING:
    from ooddetect.evaluation.settings import Settings
    from ooddetect.io import ReadOptions

Seed = Annotated[int, option("The same seed gives the same result.", "N", min=0)]
_evidence, _test_set = partial(option, panel="Further evidence"), partial(option, panel="Reading")


def _settings(
    target: Annotated[str | None, option("The column of true values.", "COL")] = None,
    predictions: Annotated[
        list[str] | None,
        option("A model's predictions on the test set; may be repeated.", "COL", "--prediction"),
    ] = None,
    claim: Annotated[
        str | None, option("The kind of split that the claim needs, as in `split --by`.", "KIND")
    ] = None,
    unit: Annotated[str | None, option("The target's unit, for labels.", "TEXT")] = None,
    by: Annotated[
        list[str] | None, option("Resolve the figures by this column; may be repeated.", "COL")
    ] = None,
    baselines: Annotated[bool, option("Fit the baselines and their learning curves.")] = True,
    column: Annotated[
        str | None, _evidence("Dates, sources or frame numbers, for a claim of time, column or block.", "COL")
    ] = None,
    group: Annotated[str | None, _evidence("The column that names each entry's run.", "COL")] = None,
    features: Annotated[Path | None, _evidence("The model's inputs, by id.", "TABLE")] = None,
    ablation: Annotated[Path | None, _evidence("Predictions on the copies from `ablate`.", "TABLE")] = None,
    declare: Annotated[
        list[str] | None,
        _evidence(
            "What data can't show: relaxed-inputs, unrelaxed-inputs, tuned-on-test, not-tuned-on-test, "
            "no-runs, no-feature-table.",
            "A,B",
        ),
    ] = None,
    construction: Annotated[str | None, _evidence("How the test set was made.", "TEXT")] = None,
    recipe: Annotated[Path | None, _evidence("The same, as `split` saved it.", "FILE")] = None,
    preset: Annotated[str, option("`literal` is the strictest reading of the rules.", "NAME")] = "default",
    config: Config = None,
    seed: Seed = 0,
    skip_errors: SkipErrors = False,
) -> "Settings":
    given = dict(locals())
    from ooddetect.evaluation.settings import Settings

    return Settings.of(given)


def _test_reading(
    test_database: Annotated[str | None, _test_set("As --database, for the test set alone.", "NAME")] = None,
    test_method: Annotated[str | None, _test_set("As --method, for the test set alone.", "NAME")] = None,
    test_modality: Annotated[str | None, _test_set("As --modality, for the test set alone.", "NAME")] = None,
) -> dict[str, Any]:
    return {name.removeprefix("test_"): value for name, value in locals().items() if value}


@shared_options(settings=_settings, **COMPUTING, test_reading=_test_reading)
def audit(
    train: Annotated[list[str], option("The training set; may be repeated.", "INPUT")],
    test: Annotated[list[str], option("The test set; may be repeated.", "INPUT")],
    val: Annotated[list[str] | None, option("The validation set; may be repeated.", "INPUT")] = None,
    output: Annotated[Path | None, option("Write the page.", "REPORT.html", "-o", "--output")] = None,
    json_path: Annotated[Path | None, option("Write the same figures as JSON.", "FILE", "--json")] = None,
    card: Annotated[Path | None, option("Write a model card in Markdown.", "FILE")] = None,
    *,
    settings: "Settings",
    workers: int,
    reading: "ReadOptions",
    test_reading: dict[str, Any],
) -> None:
    """Check whether a test set, and a model's result on it, support a claim."""
    from ooddetect.atomic import atomic_write
    from ooddetect.evaluation.auditing import figures_of
    from ooddetect.evaluation.inputs import read_parts
    from ooddetect.evaluation.study import Study
    from ooddetect.report import write_audit_page, write_model_card

    evidence = settings.features, settings.ablation, settings.config, settings.recipe
    used = [*train, *test, *(val or ()), *reading.joined, *map(str, filter(None, evidence))]
    protect(used, output, json_path, card)
    with terminal.warnings_said():
        parts = read_parts({"train": train, "val": val or None, "test": test}, vars(reading), test_reading)
    terminal.note_first_run()
    with terminal.progress("Auditing", None):
        figures = figures_of(Study(parts, settings, workers))
    if json_path:
        with atomic_write(json_path) as file:
            file.write(json.dumps(figures, allow_nan=False).encode())
    if output:
        write_audit_page(figures, output)
    if card:
        write_model_card(figures, card)
    out = terminal.console()
    lines = ([line["status"], line["title"], line["evidence"]] for line in figures["checklist"].values())
    out.print(terminal.grid(["status", "check", "evidence"], lines))
    out.print("", *map(terminal.plain, figures["summary"]), sep="\n")


@shared_options(plugins=options.plugin_files, reading=options.read_options)
def ablate(
    inputs: Inputs,
    output: Annotated[Path, option("Write .parquet or .extxyz.", "FILE", "-o", "--output")],
    seed: Seed = 0,
    skip_errors: SkipErrors = False,
    *,
    reading: "ReadOptions",
) -> None:
    """Write copies of a test set with random positions and shuffled species, for a model to predict."""
    from ooddetect import evaluation
    from ooddetect.io.write import write_structures

    if output.suffix.lower() not in (".parquet", ".extxyz", ".xyz"):
        raise InputError(
            f"{output} would not keep the ids of the copies. End its name in .parquet or .extxyz."
        )
    protect([*inputs, *reading.joined], output)
    copies = evaluation.ablate(terminal.read_whole(inputs, reading), seed=seed, skip_errors=skip_errors)
    write_structures(copies, output)
    terminal.say(
        f"Wrote {len(copies):,} copies to {output}. Predict them, and give `ooddetect audit --ablation` "
        "a table with their ids and a column named as the model's --prediction."
    )
