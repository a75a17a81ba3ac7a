"""`ooddetect calibrate`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from ooddetect.cli import terminal
from ooddetect.cli.options import COMPUTING, Inputs, ProfilePath, SkipErrors, option, protect, shared_options

if TYPE_CHECKING:
    from ooddetect.io import ReadOptions


@shared_options(**COMPUTING)
def calibrate(
    profile: ProfilePath,
    inputs: Inputs,
    target: Annotated[str, option("The column of true values.", "COL")],
    prediction: Annotated[str, option("The column of the model's predictions.", "COL")],
    output: Annotated[Path, option("Where to save it; may be the same file.", "PROFILE", "-o", "--output")],
    coverage: Annotated[float, option("The share of errors that the bound holds for.", "X")] = 0.9,
    skip_errors: SkipErrors = False,
    *,
    workers: int,
    reading: "ReadOptions",
) -> None:
    """Teach a profile one model's errors, from structures that the model was not trained on."""
    from ooddetect.calibration.layer import Calibration
    from ooddetect.calibration.teaching import teach
    from ooddetect.profile.profile import load

    protect([*inputs, *reading.joined], output)
    opened, batch = load(profile), terminal.read_whole(inputs, reading)
    terminal.note_first_run()
    taught = teach(opened, batch, target, prediction, coverage, workers, skip_errors)
    taught.save(output)
    terminal.say(f"Saved the profile to {output}. Its scores now have expected_error and error_bound.")
    terminal.print_details(terminal.console(stderr=True), taught.detectors[Calibration.name].describe())
