"""Finding the validation and test cases that a model has also learnt from, by their content."""

from collections.abc import Sequence

from mrigui.engine.models import Seen
from mrigui.engine.task import DataReport, Scored
from mrigui.scans.datasets.signatures import KnownScans

_TRAINED_ON = "also a training case"
_CHOSEN_ON = "also a validation case"
_EFFECTS = {
    _TRAINED_ON: "so the scores are better than the model is",
    _CHOSEN_ON: "and the best step was chosen on those, so the scores are a little too good",
}
_MOST_NAMED = 5


def seen_after(report: DataReport, before: Seen) -> Seen:
    """What a model has seen once it is trained on this data."""
    training = set(before.training)
    validation = set(before.validation)
    for case in report.cases:
        side = validation if case.held_out else training
        side.update(case.signatures)
    return Seen(training=tuple(sorted(training)), validation=tuple(sorted(validation)))


def warnings_on_split(report: DataReport, before: Seen | None = None) -> list[str]:
    """Warn of validation cases that are copies of training cases, or of those that the model has seen `before`."""
    training = [case for case in report.cases if not case.held_out]
    validation = [case for case in report.cases if case.held_out]
    owners = [case.name for case in training for _ in case.signatures]
    trained_on = KnownScans([signature for case in training for signature in case.signatures])
    trained_on_before = KnownScans(before.training if before else ())
    copies = []
    seen_earlier = []
    for case in validation:
        index = trained_on.first_copy(case.signatures)
        if index is not None:
            copies.append(case.name if case.name == owners[index] else f"{case.name} is {owners[index]}")
        elif trained_on_before.hold(case.signatures):
            seen_earlier.append(case.name)
    findings = {_TRAINED_ON: copies, f"{_TRAINED_ON} of the model that this run goes on from": seen_earlier}
    return [
        _sentence(names, f"{len(validation)} for validation", role, _EFFECTS[_TRAINED_ON])
        for role, names in findings.items()
        if names
    ]


def role_in(seen: Seen, signatures: Sequence[str]) -> str:
    """What part a test case had in making a model, in a few words, or nothing if it had none."""
    if KnownScans(seen.training).hold(signatures):
        return _TRAINED_ON
    return _CHOSEN_ON if KnownScans(seen.validation).hold(signatures) else ""


def warnings_on_tests(cases: Sequence[Scored]) -> list[str]:
    """Warn of the test cases whose `warning` is one of those that `role_in` gives."""
    warnings = []
    for role, effect in _EFFECTS.items():
        if names := [case.name for case in cases if case.warning == role]:
            warnings.append(_sentence(names, f"{len(cases)} tested", f"{role} of this model", effect))
    return warnings


def _sentence(names: Sequence[str], among: str, role: str, effect: str) -> str:
    listed = ", ".join(names[:_MOST_NAMED])
    if len(names) > _MOST_NAMED:
        listed += f" and {len(names) - _MOST_NAMED} more"
    subject = "1 case" if len(names) == 1 else f"Each of {len(names)} cases"
    return f"{subject} of the {among} is {role}, with the same scan ({listed}), {effect}."
