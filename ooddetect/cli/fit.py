"""`ooddetect fit` and `ooddetect refit`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ooddetect.cli import options, terminal
from ooddetect.cli.options import COMPUTING, Inputs, ProfilePath, SkipErrors, option, shared_options
from ooddetect.errors import SettingsError

if TYPE_CHECKING:
    from ooddetect.io import ReadOptions
    from ooddetect.profile.profile import Profile

Config = Annotated[Path | None, option("Severities, thresholds and tolerances, in TOML.", "FILE")]


@shared_options(**COMPUTING)
def fit(
    inputs: Inputs,
    output: Annotated[Path, option("Where to save the profile.", "PROFILE", "-o", "--output")],
    target: Annotated[str | None, option("The property that models are trained on.", "COL")] = None,
    preset: Annotated[
        str, option("`literal` is the strictest published reading of the rules.", "NAME")
    ] = "default",
    config: Config = None,
    detectors: Annotated[
        str, option("Fit only these. `default` and `leakage` stand for several.", "A,B")
    ] = "default",
    add: Annotated[
        str, option("Fit these as well, such as `environment`.", "A,B", "--with", show_default=False)
    ] = "",
    group: Annotated[
        str | None, option("The column that names each entry's run, for leak_group.", "COL")
    ] = None,
    update: Annotated[
        bool, option("Add the input to the profile at -o, which keeps its settings.", None, "--update")
    ] = False,
    skip_errors: SkipErrors = False,
    scheduler: options.Scheduler = None,
    *,
    workers: int,
    reading: "ReadOptions",
) -> None:
    """Characterize a training set, and save it as a profile."""
    import ooddetect
    from ooddetect.io import ReadReport, stream
    from ooddetect.piles import spilling
    from ooddetect.profile.building import Choices, build, extend
    from ooddetect.profile.training_set import Incoming, Run

    options.protect(inputs, output)
    if update and any([target, preset != "default", config, detectors != "default", add, group]):
        raise SettingsError(
            "--update keeps the profile's settings. Change them afterwards, with `ooddetect refit`."
        )
    old = ooddetect.load(output) if update else None
    choices, found = Choices(target, preset.lower(), config, f"{detectors},{add}", group), ReadReport()
    batches = stream(inputs, reading, found)
    terminal.note_first_run()
    with spilling(output.parent), options.batch_run(output, scheduler):
        try:
            with terminal.progress("Fitting", found.expected_total) as advance:
                incoming, run = Incoming(batches), Run(workers, skip_errors, advance)
                profile = extend(old, incoming, run) if old else build(incoming, choices, run)
        finally:
            for warning in found.warnings():
                terminal.say(warning)
        _save(profile, output)


@shared_options(plugins=options.plugin_files, workers=options.worker_count)
def refit(
    profile: ProfilePath,
    detectors: Annotated[
        str | None, option("Add these, or fit them anew. The others stay as they are.", "A,B")
    ] = None,
    config: Config = None,
    output: Annotated[
        Path | None, option("Where to save it.", "PROFILE", "-o", "--output", show_default="in place")
    ] = None,
    *,
    workers: int,
) -> None:
    """Add detectors to a profile, or bring it up to date, from the structures that it holds."""
    import ooddetect
    from ooddetect.piles import spilling

    if config and not detectors:
        raise SettingsError(
            "--config applies to the detectors that are fitted anew. Name them with --detectors."
        )
    terminal.note_first_run()
    with spilling((output or profile).parent):
        opened = ooddetect.load(profile)
        if detectors:
            opened = opened.with_detectors(detectors, config=config, workers=workers)
        _save(opened, output or profile)


def _save(profile: "Profile", path: Path) -> None:
    profile.save(path)
    terminal.say(f"Saved the profile of {profile.size:,} structures to {path}.")
    for note in profile.notes():
        terminal.say(f"  {note}.")
