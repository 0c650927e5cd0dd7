"""A model's card in words: first what its scores mean for a reader of scans, then the scores themselves."""

from mrigui.engine.models import Card, Model
from mrigui.scans.measures.sides import split_side
from mrigui.tasks import ALL_TASKS

_FAIR_DICE = 0.7
_MOST_NAMED = 3


def in_plain_words(card: Card) -> str:
    """Say how well a model did, with no Dice and no decibels. It is empty if no score lends itself to that."""
    scores = card.scores
    sentences = []
    if "dice" in scores:
        sentences.append(f"its outlines overlapped the reference outlines by {scores['dice']:.0%} on average.")
        sentences.append(_weakest_parts(card))
    elif "gain" in scores:
        share = 1 - 10 ** (-scores["gain"] / 20)
        comparison = f"{share:.0%} less" if share >= 0 else f"{-share:.0%} more"
        sentences.append(f"its images had {comparison} error than those made without a model.")
    elif "t1_error" in scores:
        sentences.append(f"its T1 values were typically off by {scores['t1_error']:.0f}%.")
    else:
        return ""
    if "lesion_contrast" in scores:
        sentences.append(f"Small lesions kept {scores['lesion_contrast']:.0%} of their contrast.")
    return " ".join(filter(None, [f"Tested on {card.scored_on}:" if card.scored_on else "In its test,", *sentences]))


def _weakest_parts(card: Card) -> str:
    """Name the structures whose outlines most need checking."""
    parts = {name.partition("/")[2]: score for name, score in card.scores.items() if name.startswith("dice/")}
    weak = sorted((name for name, score in parts.items() if score < _FAIR_DICE), key=parts.__getitem__)
    names = list(dict.fromkeys(split_side(name).rest for name in weak))[:_MOST_NAMED]
    return f"It did worst on: {', '.join(names)}." if names else ""


def score_lines(model: Model) -> list[str]:
    """List a model's scores under a line that says what they were measured on. It is empty if there are none."""
    card = model.metadata.card
    task = ALL_TASKS.get(model.metadata.task)
    metrics = task.metrics if task else {}
    lines = [
        f"{metric.title}: {metric.format(card.scores[name])}" for name, metric in metrics.items() if name in card.scores
    ]
    return [f"On {card.scored_on}:", *lines] if lines else []


def card_text(model: Model) -> str:
    """Write a model's card as plain text, leaving out the sections that are empty."""
    card = model.metadata.card
    contrasts = model.metadata.blueprint.inputs.get("contrasts", ())
    sections = {
        f"{model.name} ({model.metadata.task}, {model.source})": f"{card.about} {in_plain_words(card)}".strip(),
        "Takes": ", ".join(map(str, contrasts)),
        "Scores": "\n".join(score_lines(model)),
        "Limits": card.limits,
        "Training data": card.credit,
        "Licence": card.licence,
        "SHA-256": model.sha256(),
    }
    return "\n\n".join(f"{title}\n{text}" for title, text in sections.items() if text)
