"""Making one model of the folds of a sweep."""

from pathlib import Path

from mrigui.engine.evaluation import mean_scores
from mrigui.engine.models import MEMBERS_VERSION, SUFFIX, Seen, loaded, read_model
from mrigui.engine.weights import read_weights, save_model
from mrigui.files import digest
from mrigui.networks.ensemble import joined_weights
from mrigui.workflow.sweeps.plan import Sweep, Variant


def join_folds(sweep: Sweep, variant: Variant) -> Path:
    """Write the ensemble of a variant's best models into the sweep's folder, and return its file."""
    members = [loaded(read_model(run.best)) for run in variant.runs]
    described = [member.metadata for member in members]
    first = described[0]
    card_changes = {
        "scores": mean_scores(each.card.scores for each in described),
        "scored_on": f"the validation scans of its {len(members)} folds, each by that fold's network alone",
        "credit": sweep.shared.settings.get("credit") or f"The user's own scans, in {len(members)} folds.",
    }
    trained_on = {signature for each in described for signature in each.seen.training}
    changes: dict[str, object] = {
        "card": first.card.model_copy(update=card_changes),
        "run_id": digest([each.run_id for each in described]),
        "seen": Seen(training=tuple(sorted(trained_on))),
    }
    if blueprint := sweep.task.ensemble(members):
        changes["blueprint"] = blueprint
    else:
        changes |= {"members": tuple(each.blueprint for each in described), "format_version": MEMBERS_VERSION}
    path = sweep.folder / f"{variant.name}{SUFFIX}"
    save_model(path, joined_weights(map(read_weights, members)), first.model_copy(update=changes))
    return path
