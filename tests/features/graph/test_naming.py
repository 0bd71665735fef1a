import json
from pathlib import Path

import numpy as np
import pytest

from mvpqa.features.graph.entities import EntityLinker
from mvpqa.features.graph.graph import load_graph
from mvpqa.infra.errors import UserError

CASE_DIRECTORY = Path(__file__).parents[2] / "cases" / "layouts"
CASES = json.loads((CASE_DIRECTORY / "expected.json").read_text())
WORDNET_EDGES = "00260881\t_hypernym\t00260622\n01332730\t_has_part\t00260622\n"


def load_text(path, text, **options):
    path.write_text(text)
    return load_graph(str(path), **options)


def get_triples(graph):
    return sorted(map(tuple, graph.get_triples(np.arange(len(graph.endpoints)))))


def resolve_name(graph, name):
    return [graph.concepts[index].as_py() for index in EntityLinker(graph).resolve_names([name])[0]]


@pytest.mark.parametrize("name", [name for name, case in CASES.items() if "triples" in case])
def test_published_layout_yields_the_expected_triples(name):
    assert get_triples(load_graph(str(CASE_DIRECTORY / name))) == sorted(map(tuple, CASES[name]["triples"]))


def test_rdf_labels_are_names_and_aliases(tmp_path):
    text = f"""
        @prefix : <http://example.org/> .
        @prefix rdfs: <http://www.w3.org/2000/01/rdf-schema#> .
        @prefix skos: <http://www.w3.org/2004/02/skos/core#> .
        :Q1 :P1 :TensionHeadache, [ :P1 :Q1 ] ; a <Caf%C3%A9_drug> ; :mass 180 ; :motto "Aua"@de ;
            rdfs:comment "A drug." ; :abstract "{"word " * 50}" ;
            skos:altLabel "ASA" ; rdfs:label "Acetylsalicylsäure"@de, "aspirin"@en-GB .
        :P1 rdfs:label "treats" .
    """
    graph = load_text(tmp_path / "g.ttl", text)
    assert get_triples(graph) == [
        ("aspirin", "IsA", "café drug"),
        ("aspirin", "mass", "180"),
        ("aspirin", "treats", "tension headache"),
    ]
    assert resolve_name(graph, "ASA") == resolve_name(graph, "Acetylsalicylsäure") == ["aspirin"]
    assert load_text(tmp_path / "g.ttl", text.replace("ASA", "ASS")).fingerprint != graph.fingerprint


def test_invalid_rdf_is_rejected_with_its_line(tmp_path):
    with pytest.raises(UserError, match=r"g\.nt is not valid RDF: .*line 2"):
        load_text(tmp_path / "g.nt", "<a:b> <a:c> <a:d> .\n<a:b> oops .\n")


def test_kgtk_label_columns_and_label_edges_give_names(tmp_path):
    rows = [
        "id\tnode1\trelation\tnode2\tnode1;label\tnode2;label\trelation;label\tsource\tsentence",
        'e1\tgym_shoe.n.01\t/r/IsA\tQ7\tsneaker|trainer\t\tis a\tVG\t"Sneakers" are shoes',
        "e2\tQ7\tmw:MayHave\t/c/en/shoe_lace/n\t\t\tmay have\tVG\t",
        "e3\tQ7\tlabel\t'shoe'@en\t\t\t\tWD\t",
        "e4\t/c/fr/lacet\t/r/Synonym\t/c/en/shoe_lace\tlacet\t\t\tCN\t",
    ]
    graph = load_text(tmp_path / "g.tsv", "\n".join(rows))
    assert get_triples(graph) == [("shoe", "may have", "shoe lace"), ("sneaker", "IsA", "shoe")]
    assert resolve_name(graph, "trainer") == ["sneaker"]


def test_primekg_names_win_over_its_indices(tmp_path):
    text = "relation,display_relation,x_index,x_id,x_name,x_source,y_index,y_id,y_name,y_source\n"
    graph = load_text(tmp_path / "g.csv", text + "indication,treats,0,9,Aspirin,A,1,8,pain,B\n")
    assert get_triples(graph) == [("aspirin", "indication", "pain")]


def test_both_spellings_of_a_camel_case_name_link(tmp_path):
    graph = load_graph(str(CASE_DIRECTORY / "camel-case-entities.csv"))
    assert resolve_name(graph, "ClawHammer") == resolve_name(graph, "claw hammer") == ["claw hammer"]
    text = "head,relation,tail\nYouTube,is a,web site\nNaCl,is,table_salt\nbee,see,http://example.org/a\n"
    graph = load_text(tmp_path / "g.csv", text)
    assert [head for head, _, _ in get_triples(graph)] == ["bee", "nacl", "youtube"]
    assert get_triples(graph)[0][2] == "http://example.org/a"
    assert resolve_name(graph, "you tube") == ["youtube"]


def test_bare_identifiers_are_rejected_unless_kept(tmp_path):
    with pytest.raises(UserError, match=r"identifiers, such as '00260881'.*names=FILE"):
        load_text(tmp_path / "train.txt", WORDNET_EDGES)
    assert len(load_text(tmp_path / "train.txt", WORDNET_EDGES, names="none").concepts) == 3
    assert len(load_text(tmp_path / "g.csv", "head,relation,tail\n2,doubled,4\n").concepts) == 2


@pytest.mark.parametrize(
    ("header", "template"),
    [
        ("", "{0}\t{1}"),
        ("", "{1},{0}"),
        ("type,id,name\n", "noun,{0},{1}"),
        ("", '{0}\t__{1}_NN_1\t"a" gloss'),
        ("", "{0}\t{1}, a gloss that defines it, at length"),
    ],
)
def test_table_of_names_replaces_identifiers(tmp_path, header, template):
    for first_name in ("land_reform", "tax_reform"):  # The index must not outlive the table's content.
        names = {"00260881": first_name, "00260622": "reform", "01332730": "title"}
        (tmp_path / "names.txt").write_text(
            header + "\n".join(template.format(*row) for row in names.items())
        )
        graph = load_text(tmp_path / "train.txt", WORDNET_EDGES, names=str(tmp_path / "names.txt"))
        assert get_triples(graph) == [
            (first_name.replace("_", " "), "_hypernym", "reform"),
            ("title", "_has_part", "reform"),
        ]


@pytest.mark.parametrize("row", ["1,one", "00260881,"])
def test_table_that_names_nothing_is_rejected(tmp_path, row):
    (tmp_path / "names.csv").write_text(f"id,name\n{row}\n")
    with pytest.raises(UserError, match="names none of the graph's identifiers"):
        load_text(tmp_path / "train.txt", WORDNET_EDGES, names=str(tmp_path / "names.csv"))


def test_refusal_shows_a_mapping_and_each_mapping_has_its_own_index(tmp_path):
    path = tmp_path / "g.csv"
    with pytest.raises(UserError, match="columns=head:drug,relation:effect,tail:disease"):
        load_text(path, "Drug,Effect,Disease\naspirin,treats,pain\n")
    for head, tail, expected in [("Drug", "Disease", "aspirin"), ("Disease", "Drug", "pain")]:
        graph = load_graph(str(path), columns=f"head:{head},relation:Effect,tail:{tail}")
        assert get_triples(graph)[0][0] == expected


@pytest.mark.parametrize(
    ("cell", "expected"),
    [
        ("<http://dbpedia.org/resource/AC/DC>", "ac/dc"),
        ("https://example.org/terms#XMLParser", "xml parser"),
        ("<urn:tool:claw_hammer>", "claw hammer"),
        ("<Rome:_Total_War>", "rome: total war"),
        ("http://api.conceptnet.io/c/en/oven/n", "oven"),
        ("land_reform.n.01", "land reform"),
    ],
)
def test_identifier_in_a_cell_gives_its_name(tmp_path, cell, expected):
    assert get_triples(load_text(tmp_path / "g.csv", f"head,relation,tail\n{cell},r,b\n")) == [
        (expected, "r", "b")
    ]
