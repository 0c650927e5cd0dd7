from mrigui.gui.models.cards import card_text
from mrigui.tasks import list_models
from tests.helpers import ramp, save_nifti


def test_every_model_and_method_can_be_chosen_and_has_a_card(window, user, tmp_path):
    user.drop(window, save_nifti(tmp_path / "scan.nii", ramp()))
    models, _ = list_models()
    assert "change" in [model.name for model in models]
    for model in models:
        window.models.reload(model.name)
        assert window.models.model.name == model.name
        assert model.metadata.card.about in card_text(model)
