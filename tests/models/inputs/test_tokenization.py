import pytest
from hypothesis import given
from hypothesis import strategies as st
from transformers import AutoTokenizer

from mvpqa.models.encoder.backbone import load_tokenizer
from mvpqa.models.errors import ModelError
from mvpqa.models.inputs.tokenization import RowText, RowTokenizer, count_tokens
from tests.models.helpers import MINILM

FAMILIES = ["bert", "roberta", "deberta-v1", "deberta-v2"]


def encode_row(name, text, max_tokens=512, template="auto"):
    row_tokenizer = RowTokenizer(load_tokenizer(name), max_tokens, template=template)
    [[row]], truncations = row_tokenizer.encode_questions([[text]])
    return row, [row_tokenizer.tokenizer.id_to_token(token) for token in row.tokens], +truncations


@pytest.mark.parametrize("family", ["bert", "roberta", "deberta-v2"])
def test_a_row_without_knowledge_matches_the_tokenizers_pair_encoding(tiny_checkpoint, family):
    directory = tiny_checkpoint(family)
    row, _, _ = encode_row(directory, RowText("Where is the cold water?", "a deep river"), template="pair")
    expected = AutoTokenizer.from_pretrained(directory)("Where is the cold water?", " a deep river")
    assert row.tokens.tolist() == expected.input_ids
    choice_indices = [index for index, sequence_id in enumerate(expected.sequence_ids()) if sequence_id == 1]
    assert choice_indices == list(range(row.choice_start, row.choice_end))


@pytest.mark.parametrize("template", ["auto", "pair"])
def test_deberta_v1_encodes_a_pair_with_a_single_separator(tiny_checkpoint, template):
    directory = tiny_checkpoint("deberta-v1")
    row, _, _ = encode_row(directory, RowText("Where is ice?", "a lake"), template=template)
    text = AutoTokenizer.from_pretrained(directory).decode(row.tokens)
    assert text == "[CLS]Where is ice?[SEP] a lake[SEP]"


@pytest.mark.parametrize("family", FAMILIES)
def test_special_tokens_in_user_input_are_encoded_as_text(tiny_checkpoint, family):
    _, tokens, _ = encode_row(tiny_checkpoint(family), RowText("is [SEP] </s> a word", "[CLS] <s>"))
    _, plain_tokens, _ = encode_row(tiny_checkpoint(family), RowText("is it a word", "no"))
    assert tokens.count(tokens[0]) == 1
    assert tokens.count(tokens[-1]) == plain_tokens.count(plain_tokens[-1])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("max_tokens", "expected", "truncations"),
    [
        (13, "[CLS] a b c [SEP] x y [SEP] k l m n [SEP]", {}),
        (11, "[CLS] a b c [SEP] x y [SEP] k l [SEP]", {"knowledge": 1}),
        (9, "[CLS] a b c [SEP] x y [SEP]", {"knowledge": 1}),
        (7, "[CLS] b c [SEP] x y [SEP]", {"knowledge": 1, "stem": 1}),
        (4, "[CLS] [SEP] x [SEP]", {"knowledge": 1, "stem": 1, "choice": 1}),
    ],
)
def test_truncation_order_is_knowledge_then_stem_then_choice(max_tokens, expected, truncations):
    _, tokens, actual_truncations = encode_row(MINILM, RowText("a b c", "x y", "k l m n"), max_tokens)
    assert (" ".join(tokens), actual_truncations) == (expected, truncations)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            RowText("Where is ice?", "a lake", "Ice is cold."),
            "<s>Q: Where is ice? A: a lake.</s></s> Ice is cold.</s>",
        ),
        (RowText("Ice is", "cold!"), "<s>Ice is cold!</s>"),
    ],
)
def test_roberta_uses_the_prose_template(tiny_checkpoint, text, expected):
    row, _, _ = encode_row(tiny_checkpoint("roberta"), text)
    decode = AutoTokenizer.from_pretrained(tiny_checkpoint("roberta")).decode
    assert decode(row.tokens) == expected
    assert decode(row.tokens[row.choice_start : row.choice_end]).rstrip(".") == f" {text.choice}"


@pytest.mark.slow
def test_a_checkpoints_padding_and_truncation_settings_are_ignored():
    assert len(encode_row(MINILM, RowText("word " * 300, "x"))[0]) == 304


@pytest.fixture(scope="module")
def joint_tokenizers(tiny_checkpoint):
    return [
        RowTokenizer(load_tokenizer(tiny_checkpoint("bert")), 48, layout) for layout in ("joint", "unimc")
    ]


@given(
    st.integers(1, 60), st.lists(st.tuples(st.integers(1, 30), st.integers(0, 30)), min_size=2, max_size=5)
)
def test_a_joint_sequence_fits_max_tokens_and_truncates_choices_last(joint_tokenizers, stem_length, sizes):
    for row_tokenizer in joint_tokenizers:
        [rows], truncations = row_tokenizer.encode_questions(
            [[RowText("a " * stem_length, "water " * n, "cold " * k) for n, k in sizes]]
        )
        choice_lengths = [row.choice_end - row.choice_start for row in rows]
        assert count_tokens(rows) <= 48
        assert min(choice_lengths) > 0
        assert truncations["choice"] == sum(
            n > length for (n, _), length in zip(sizes, choice_lengths, strict=True)
        )
        assert not truncations["choice"] or sum(n for n, _ in sizes) > 48 - 3 * len(sizes)


def test_too_many_choices_for_max_tokens_are_rejected(joint_tokenizers):
    with pytest.raises(ModelError, match="26 choices do not fit in max_tokens=48"):
        joint_tokenizers[0].encode_questions([[RowText("a", "b")] * 26])
