import pytest

from mvpqa.features.graph.aliases import read_aliases
from mvpqa.infra.errors import UserError
from tests.features.graphs import build_graph

GRAPH = build_graph("aspirin|treats|headache")


def read_text(tmp_path, text):
    (tmp_path / "aliases.csv").write_text(text, encoding="utf-8")
    return read_aliases(tmp_path / "aliases.csv", GRAPH, "auto")


@pytest.mark.parametrize(
    "text",
    [
        "alias,name\nASA,Aspirin\n",
        "\ufeffEntity;Alias;Source\r\n Aspirin ;ASA;x\r\nheadache;;\r\n\r\n",
        "drug\talias\nAspirin\tASA\nAspirin\tASA",
    ],
)
def test_table_is_read_as_people_save_it(tmp_path, text):
    assert read_text(tmp_path, text) == [("ASA", "Aspirin")]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("ASA,aspirin\n", "no header that names any of these columns: alias"),
        ("alias,x,y\nASA,aspirin,1\n", "row 2: it needs the columns 'alias' and 'name'"),
        ("alias,name\nASA,\n", "row 2: the alias 'ASA' has no name"),
        ("alias,name\naspirin,ASA\n", "no alias has a name that is a concept"),
    ],
)
def test_unusable_table_is_rejected(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read_text(tmp_path, text)


def test_unknown_name_is_reported(tmp_path, capsys):
    read_text(tmp_path, "alias,name\nASA,aspirin\nAPAP,paracetamol\n")
    assert "lacks 1 of the names, such as 'paracetamol'" in capsys.readouterr().err
