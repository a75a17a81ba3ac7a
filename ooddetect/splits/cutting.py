"""From a plan to its folds: cut, drop what would leak, and cut again for validation."""

from collections.abc import Iterator
from itertools import islice

import numpy as np

from ooddetect.comparison.frames import find_frames
from ooddetect.splits import methods
from ooddetect.splits.entries import Entries
from ooddetect.splits.folds import CODES, Fold
from ooddetect.splits.kinds import Kind, by_duplicates
from ooddetect.splits.plan import Plan, SplitError
from ooddetect.splits.schemes import Cut
from ooddetect.splits.shift import Judge

MAX_PROPOSALS = 5  # Each costs a fit.
ENOUGH_ISOLATED = 0.25  # of the test share that was asked for
FRAMES_ADVICE = (
    "The standard tolerances take the frames of a solid for one crystal. "
    "To treat them as distinct, ask for the preset `strict`."
)


class Cutter:
    def __init__(self, entries: Entries, plan: Plan, kind: Kind, described: int) -> None:
        """The shift is measured in the first `described` outer folds."""
        self._entries, self._plan, self._kind, self._described = entries, plan, kind, described
        rng = np.random.default_rng(plan.seed)
        self._scheme = kind.scheme(entries, plan, rng)
        self._validation = by_duplicates(entries, plan, rng) if plan.val_by or kind.isolates else self._scheme
        self.notes: list[str] = []

    def folds(self) -> list[Fold]:
        plan, rows = self._plan, self._scheme.usable
        if not len(rows):
            raise SplitError("it is unknown for every entry. Choose another kind.")
        if plan.by == "cluster" or plan.leave_one_out or plan.folds:
            cuts = self._scheme.folds(rows, None if plan.by == "cluster" else plan.folds)
            folds = self._each(cuts)
            if plan.folds and len(cuts) < plan.folds:
                self.notes.append(
                    f"Pooling small groups left {len(cuts)} of the {plan.folds} folds asked for."
                )
        elif names := plan.hold_out or [plan.after] * (plan.after is not None):
            folds = self._finish(0, self._scheme.named(rows, [str(name) for name in names]), single=True)
        elif self._kind.isolates:
            folds = self._best_isolated(islice(self._scheme.proposals(rows, plan.test_share), MAX_PROPOSALS))
        else:
            folds = self._finish(0, self._scheme.hold(rows, plan.test_share), single=True)
        if any(len(fold.rows("duplicate")) for fold in folds) and (advice := self._advice()):
            self.notes.append(advice)
        return folds

    def _each(self, cuts: list[Cut]) -> list[Fold]:
        """Groups that leave nothing to test, as when all their entries are duplicates, make no fold."""
        folds, refusals = list[Fold](), []
        for cut in cuts:
            try:
                folds += self._finish(folds[-1].number + 1 if folds else 0, cut, single=False)
            except SplitError as error:
                refusals.append(error)
                if self._plan.folds:
                    raise SplitError(f"in fold {folds[-1].number + 1 if folds else 0}, {error}") from error
                self.notes.append(f"There is no fold for {methods.some(cut.names)}: {error}")
        if not folds:
            raise refusals[0]
        return folds

    def _best_isolated(self, proposals: Iterator[Cut]) -> list[Fold]:
        found, refusals = [], []
        for cut in proposals:
            try:
                found.append(self._finish(0, cut, single=True))
            except SplitError as error:
                refusals.append(error)
                continue
            if len(found[-1][0].rows("test")) >= ENOUGH_ISOLATED * self._plan.test_share * len(
                self._scheme.usable
            ):
                break
        if not found:
            raise refusals[0]
        return max(found, key=lambda folds: len(folds[0].rows("test")))

    def _finish(self, number: int, cut: Cut, single: bool) -> list[Fold]:
        """Return the outer fold, and then its inner ones."""
        unplaced = np.full(len(self._entries), CODES["unlabelled"])
        outer = self._applied(Fold(number, None, unplaced), self._scheme.usable, cut, "test")
        inner = []
        if self._plan.inner_folds:
            for index, within in enumerate(self._validation.folds(cut.kept, self._plan.inner_folds)):
                inner.append(self._applied(outer, cut.kept, within, "val"))
                inner[-1].inner = index
        elif (single or self._kind.isolates) and self._plan.val_share:
            outer = self._with_validation(outer, cut)
        for fold in (outer, *inner):
            self._judge(fold, describe=fold is outer and number < self._described)
        return [outer, *inner]

    def _with_validation(self, fold: Fold, cut: Cut) -> Fold:
        share = self._plan.val_share * (len(cut.kept) + len(cut.held)) / len(cut.kept)
        try:
            within = self._validation.hold(cut.kept, min(share, 0.5))
            return self._applied(fold, cut.kept, within, "val")
        except SplitError as error:
            if self._validation is not self._scheme or self._plan.val:
                raise SplitError(f"for a validation part, {error} Or give --val 0.") from error
            self.notes.append(
                "Training could spare no validation part of this kind; `--val-by random` gives one."
            )
            return fold

    def _applied(self, fold: Fold, rows: np.ndarray, cut: Cut, part: str) -> Fold:
        """Return the fold with these rows placed anew. A group on both sides loses its held-out members."""
        if not (len(cut.kept) and len(cut.held)):
            raise SplitError(
                f"holding out {methods.some(cut.names) or 'that much'} leaves nothing for "
                f"{part if len(cut.kept) else 'training'}. Hold out something else, or give more varied data."
            )
        if not len(clean := self._entries.unleaked(cut.held, cut.kept)):
            raise SplitError(
                f"all {len(cut.held):,} held-out entries are duplicates of training entries. "
                + (self._advice() or "Hold out something else.")
            )
        fates = fold.fates.copy()
        fates[rows], fates[cut.kept] = CODES[self._scheme.leftover], CODES["train"]
        fates[cut.held], fates[clean] = CODES["duplicate"], CODES[part]
        return Fold(fold.number, None, fates, fold.held_out | {part: list(cut.names)})

    def _judge(self, fold: Fold, describe: bool) -> None:
        """Measure the shift against the final training part and, in an `only-` split, drop what isn't isolated."""
        if not (describe or self._kind.isolates):
            return
        judge = Judge(self._entries, fold.rows("train"))
        scores = judge.score(test := fold.rows("test"))
        if shifted := self._kind.isolates:
            others = [detector.name for detector in judge.detectors if detector.name != shifted]

            def alone(columns: dict[str, np.ndarray], statuses: list[str]) -> np.ndarray:
                elsewhere = np.any([columns[f"{name}_status"] == "out" for name in others], axis=0)
                return np.isin(columns[f"{shifted}_status"], statuses) & ~elsewhere

            if not (isolated := alone(scores, ["out"])).any():
                out = np.count_nonzero(scores[f"{shifted}_status"] == "out")
                raise SplitError(
                    f"of {len(test):,} held-out entries, {out:,} are `out` in {shifted}, and none in that alone. "
                    "Give more varied data, or hold out something else."
                )
            fold.fates[test[~isolated]] = CODES["not isolated"]
            scores = {name: np.asarray(values)[isolated] for name, values in scores.items()}
            if len(control := fold.rows("val")):
                fold.fates[control[~alone(judge.score(control), ["in"])]] = CODES["not isolated"]
        if describe:
            fold.shift = methods.shift_summary(judge.detectors, scores)

    def _advice(self) -> str:
        loose = self._entries.tolerances.rescale and not self._entries.only_formulas
        return FRAMES_ADVICE if loose and find_frames(self._entries.batch).all() else ""
