"""Write docs/settings.md from the settings models. A test fails when the page is out of date.

python packaging/settings_page.py
"""

from pathlib import Path

from mrigui.engine.settings import Description, InferenceSettings, Settings, TrainingSettings, as_text
from mrigui.tasks import ALL_TASKS, TASKS

PAGE = Path(__file__).resolve().parent.parent / "docs" / "settings.md"
INTRODUCTION = """# Settings

<!-- Written by packaging/settings_page.py from the settings models. -->

Each setting has one name in the window's form, in a TOML file and in `--set KEY=VALUE`. `auto` or `none` unsets an
optional one, and a list is written `32,64`. `--set` counts for more than `--config`, and a budget given there replaces
the file's, whichever unit that was in.
"""


def _row(field: Description) -> str:
    allowed = ", ".join(field.choices) or f"{field.limits} {field.unit}".strip()
    return f"| `{field.name}` | {as_text(field.default)} | {allowed} | {field.full_help} |"


def _section(title: str, model: type[Settings], base: type[Settings] | None = None) -> str:
    """Write the table of a model's settings, without those that it takes unchanged from `base`."""
    inherited = base.described() if base else []
    rows = [_row(field) for field in model.described() if field not in inherited]
    return "\n".join([f"## {title}", "", "| setting | default | allowed | meaning |", "|---|---|---|---|", *rows, ""])


def page() -> str:
    """Write the whole page, as Markdown."""
    sections = [_section("Running any model", InferenceSettings), _section("Training any task", TrainingSettings)]
    for name, task in ALL_TASKS.items():
        sections.append(_section(f"Running a `{name}` model", task.inference_settings, InferenceSettings))
        if name in TASKS:
            sections.append(_section(f"Training `{name}`", task.training_settings, TrainingSettings))
    return "\n".join([INTRODUCTION, *sections])


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")
