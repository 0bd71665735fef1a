"""Heads that are initialised from a checkpoint's masked-language-model head."""

from torch import Tensor, nn
from torch.nn import functional

from ..encoder.backbone import BackboneFingerprint, load_tokenizer
from ..encoder.pretrained import from_pretrained
from ..errors import ModelError

# Maps the head in Microsoft's DeBERTa checkpoints to transformers' `legacy` one, which has the same modules.
_DEBERTA_HEAD_KEYS = {
    "lm_predictions.lm_head.dense": "cls.predictions.transform.dense",
    "lm_predictions.lm_head.LayerNorm": "cls.predictions.transform.LayerNorm",
    "lm_predictions.lm_head.bias": "cls.predictions.bias",
}


class MaskedLanguageHead(nn.Module):
    """Maps hidden states to the space of the word embeddings."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__()
        self.dense = nn.Linear(hidden_size, hidden_size)
        self.norm = nn.LayerNorm(hidden_size)

    def forward(self, hidden_states: Tensor) -> Tensor:
        return self.norm(functional.gelu(self.dense(hidden_states)))

    def load_pretrained_head(self, backbone: BackboneFingerprint) -> Tensor | None:
        """Copy the head of `backbone` and return its output embeddings, or None if it has no such head."""
        from transformers import AutoConfig, AutoModelForMaskedLM

        config = from_pretrained(AutoConfig, backbone.name, backbone.revision, legacy=True)
        config.num_hidden_layers = 1
        options = {"config": config, "key_mapping": _DEBERTA_HEAD_KEYS, "output_loading_info": True}
        model, info = from_pretrained(AutoModelForMaskedLM, backbone.name, backbone.revision, **options)
        activation = config.classifier_activation if config.model_type == "modernbert" else config.hidden_act
        if info["missing_keys"] or activation != "gelu":
            return None
        # The head's name differs between families, but its modules and their order do not.
        modules = [m for child in model.children() if child is not model.base_model for m in child.modules()]
        for target in (self.dense, self.norm):
            weights = next(m for m in modules if isinstance(m, type(target))).state_dict()
            target.load_state_dict({"bias": target.bias * 0} | weights)  # ModernBERT's have no bias.
        return model.get_output_embeddings().weight


class YesHead(MaskedLanguageHead):
    """Computes UniMC's score, the logit of "yes" at a mask token. A softmax would cancel a bias."""

    def __init__(self, hidden_size: int) -> None:
        super().__init__(hidden_size)
        self.decoder = nn.Linear(hidden_size, 1, bias=False)

    def forward(self, hidden_states: Tensor) -> Tensor:
        return self.decoder(super().forward(hidden_states))[:, 0]

    def initialize_from_backbone(self, backbone: BackboneFingerprint) -> None:
        if (embeddings := self.load_pretrained_head(backbone)) is None:
            raise ModelError(
                f"layout=unimc needs a masked-language-model head with GELU, and {backbone.name} has none"
            )
        encoding = load_tokenizer(backbone.name, backbone.revision).encode(" yes", add_special_tokens=False)
        self.decoder.load_state_dict({"weight": embeddings[encoding.ids[0]][None]})
