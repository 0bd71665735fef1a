"""A reference implementation of prefix tuning: transformers' modules on padded rows, and plain autograd."""

import math

import torch
from transformers import AutoModel
from transformers.models.modernbert.modeling_modernbert import apply_rotary_pos_emb

from benchmarks.peers import pad_examples


def load_model(name):
    return AutoModel.from_pretrained(name).eval().requires_grad_(False)


def compute_hidden_states(model, examples, prefixes, stop):
    """Return [rows, tokens, hidden size] after layer `stop`. `prefixes` apply to the last layers up to it."""
    batch = pad_examples(examples, model.config, torch.device("cpu"))
    mask = batch.pop("attention_mask")
    if model.config.model_type == "modernbert":
        return _compute_modernbert_states(model, batch["input_ids"], mask, prefixes, stop)
    encoder = model.encoder
    hidden_states = embeddings = model.embeddings(**batch) * mask[..., None]
    for index, layer in enumerate(encoder.layer[:stop]):
        prefix_index = index - (stop - len(prefixes))
        prefix = prefixes[prefix_index] if prefix_index >= 0 else None
        context = _compute_attention(model, layer.attention.self, hidden_states, mask, prefix)
        hidden_states = layer.attention.output(context, hidden_states)
        hidden_states = layer.output(layer.intermediate(hidden_states), hidden_states)
        if index == 0 and getattr(encoder, "conv", None):
            hidden_states = encoder.conv(embeddings, hidden_states, mask)
    return hidden_states


def _compute_modernbert_states(model, input_ids, mask, prefixes, stop):
    states = model.embeddings(input_ids)
    positions = torch.arange(input_ids.shape[1])
    is_distant = (positions[:, None] - positions).abs() > model.config.local_attention // 2
    head_count = model.config.num_attention_heads
    for layer, prefix in zip(model.layers, [*[None] * (stop - len(prefixes)), *prefixes], strict=False):
        qkv = layer.attn.Wqkv(layer.attn_norm(states)).unflatten(2, (3, head_count, -1))
        query, key, value = qkv.permute(2, 0, 3, 1, 4)
        query, key = apply_rotary_pos_emb(
            query, key, *model.rotary_emb(states, positions[None], layer.attention_type)
        )
        is_masked = (mask[:, None, None] == 0) | (is_distant & (layer.attention_type == "sliding_attention"))
        scores = (query @ key.mT).masked_fill(is_masked, -1e9)
        if prefix is not None:
            prefix_key, prefix_value = prefix.unflatten(2, (head_count, -1)).transpose(1, 2)
            scores = torch.cat([query @ prefix_key.mT, scores], dim=-1)
            value = torch.cat([prefix_value.expand(len(value), -1, -1, -1), value], dim=2)
        context = (scores / math.sqrt(query.shape[-1])).softmax(-1) @ value
        states = states + layer.attn.Wo(context.transpose(1, 2).flatten(2))
        states = states + layer.mlp(layer.mlp_norm(states))
    return model.final_norm(states)


def _compute_attention(model, module, hidden_states, mask, prefix):
    model_type = model.config.model_type
    head_count = model.config.num_attention_heads

    def split_heads(values):
        return values.unflatten(-1, (head_count, -1)).transpose(-2, -3)

    if model_type == "deberta":
        query, key, value = split_heads(module.in_proj(hidden_states)).chunk(3, dim=-1)
        query = query + split_heads(module.q_bias[None])
        value = value + split_heads(module.v_bias[None])
    else:
        suffix = "_proj" if model_type == "deberta-v2" else ""
        query, key, value = (
            split_heads(getattr(module, name + suffix)(hidden_states)) for name in ("query", "key", "value")
        )
    divisor = math.sqrt(query.shape[-1] * (3 if "deberta" in model_type else 1))
    scores = query @ key.mT / divisor
    if "deberta" in model_type:
        table = model.encoder.get_rel_embedding()
        distances = model.encoder.get_rel_pos(hidden_states)
        if model_type == "deberta":
            scores = scores + module.disentangled_att_bias(query / divisor, key, distances, table, 3)
        else:
            bias = module.disentangled_attention_bias(
                query.flatten(0, 1), key.flatten(0, 1), distances, table, 3
            )
            scores = scores + bias.view_as(scores)
    scores = scores.masked_fill(mask[:, None, None] == 0, -math.inf)
    if prefix is not None:
        prefix_key, prefix_value = split_heads(prefix)
        scores = torch.cat([query @ prefix_key.mT / divisor, scores], dim=-1)
        value = torch.cat([prefix_value.expand(len(value), -1, -1, -1), value], dim=2)
    return (scores.softmax(-1) @ value).transpose(1, 2).flatten(2)


def compute_scores(model, scorer, examples):
    """Return the score of every row of `examples`, in one vector."""
    hidden_states = compute_hidden_states(model, examples, scorer.prefix(), scorer.config.readout_layer)
    rows = [row for example in examples for row in example]

    def pool_row(state, row):
        spans = {"first": (0, 1), "stem": (1, row.choice_start), "choice": (row.choice_start, row.choice_end)}
        return torch.cat([state[slice(*spans[part])].mean(0) for part in scorer.config.readout.split("+")])

    features = torch.stack([*map(pool_row, hidden_states, rows)])
    return (features - scorer.head.mean) / scorer.head.scale @ scorer.head.weight
