"""Using a workspace as the window does, with no window."""

from mrigui.engine.control import Control
from mrigui.scans.opening import open_scans
from mrigui.tasks import find_model
from mrigui.workflow.running import run_model, run_to_end
from mrigui.workspace.inputs import plan_for
from mrigui.workspace.results import LiveResult
from mrigui.workspace.scans import patients_of
from mrigui.workspace.workspace import Workspace


def read(*paths):
    return patients_of(open_scans(paths).cases)


def opened(*paths):
    workspace = Workspace()
    workspace.open(read(*paths))
    return workspace


def named(patient, name):
    [item] = [item for item in patient.items.values() if item.name == name]
    return item


def names(items):
    return [item.name for item in items]


def select(workspace, name):
    workspace.select(named(workspace.patient, name))


def plan(workspace, model):
    return plan_for(workspace.patient, find_model(str(model)), workspace.machine_settings)


def run(workspace, model, listener=lambda event: None):
    """Run a model on the selected item, and return the items that it made."""
    planned = plan(workspace, model)
    live = LiveResult(workspace, planned)

    def take(event):
        live.take(event)
        listener(event)

    try:
        events = run_model(planned.model, planned.job, planned.settings, Control(), planned.made_by)
        return live.complete(run_to_end(events, take))
    finally:
        live.end()
