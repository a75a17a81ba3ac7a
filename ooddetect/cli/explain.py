"""`ooddetect explain`."""

import json
from typing import TYPE_CHECKING, Annotated, Any

from ooddetect.cli import terminal
from ooddetect.cli.options import COMPUTING, AsJson, Detectors, Inputs, ProfilePath, option, shared_options
from ooddetect.errors import InputError

if TYPE_CHECKING:
    from ooddetect.io import ReadOptions

MAX_UNASKED = 10
RULE_FIELDS = ("rule", "severity", "fired", "value", "limit", "margin")


@shared_options(**COMPUTING)
def explain(
    profile: ProfilePath,
    inputs: Inputs,
    ids: Annotated[list[str] | None, option("Explain this entry; may be repeated.", "ID", "--id")] = None,
    detectors: Detectors = None,
    as_json: AsJson = False,
    *,
    workers: int,
    reading: "ReadOptions",
) -> None:
    """Show every rule, value and nearest training entry for a structure."""
    from ooddetect.intake import usable
    from ooddetect.profile.storage import ProfileFile
    from ooddetect.profile.tasks import ScoringPool

    batch = terminal.read_whole(inputs, reading)
    if missing := set(ids or ()) - set(batch.ids):
        raise InputError(f"The input has no entry {min(missing)!r}. `ooddetect inspect` lists its ids.")
    if ids:
        batch = batch[[name in ids for name in batch.ids]]
    elif len(batch) > MAX_UNASKED and not as_json:
        terminal.say(
            f"Explaining the first {MAX_UNASKED} of {len(batch):,} entries. Choose others with --id."
        )
        batch = batch[:MAX_UNASKED]
    if not batch.ok.any():
        usable(batch, skip_errors=False)
    terminal.note_first_run()
    with ScoringPool(ProfileFile(profile), detectors, workers) as pool:
        explanations = pool.explain(batch)
    if as_json:
        print(json.dumps(explanations, indent=2))
    else:
        for explanation in explanations:
            _print(explanation)


def _print(explanation: dict[str, Any]) -> None:
    out = terminal.console()
    out.rule(terminal.plain(f"{explanation['id']}  {explanation['formula'] or ''}"), align="left")
    terminal.print_details(out, {name: explanation[name] for name in ("error", "valid")})
    for name, section in explanation["detectors"].items() if explanation["formula"] else ():
        result = section["result"]
        verdict = (
            result.pop(f"{name}_status", None) or terminal.shown(result.pop(name, None)) or "not checked"
        )
        out.print(f"\n{name}: {verdict}", style=terminal.STYLES.get(verdict, "bold"))
        result.pop(f"{name}_rules", None)
        terminal.print_details(out, {key.removeprefix(f"{name}_"): value for key, value in result.items()})
        if section.get("rules"):
            rows = ([rule[field] for field in RULE_FIELDS] for rule in section["rules"])
            out.print(terminal.indented(terminal.grid(RULE_FIELDS, rows), 2))
        terminal.print_details(out, section.get("details", {}))
