import gzip
import json
from pathlib import Path

import numpy as np
import pytest

from mvpqa.features.graph.graph import Graph, load_graph
from mvpqa.features.text.analyzer import LEMMATISER
from mvpqa.infra.errors import UserError
from tests.features.graphs import build_graph
from tests.services import limit_file_size

FORMAT_1_INDEX = Path(__file__).parents[2] / "stored" / "format-1" / "mvp" / "retriever" / "graph"
EXPECTED_WEIGHTS = {("café", "AtLocation", "high street"): 1.0, ("ice cream", "IsA", "food"): 2.5}


def format_dump_row(relation, head, tail, details='{"weight": 1.0}'):
    return f"/a/[/r/{relation}/,{head}/,{tail}/]\t/r/{relation}\t{head}\t{tail}\t{details}\n"


DUMP = "".join(
    [
        format_dump_row(
            "IsA", "/c/en/ice_cream/n/wn/food", "/c/en/food/n", '{"dataset": "/d/x", "weight": 2.5}'
        ),
        format_dump_row("IsA", "/c/en/ice_cream", "/c/en/food"),
        format_dump_row(
            "AtLocation",
            "/c/en/café",
            "/c/en/high_street",
            r'{"surfaceText": "\"weight\": 9", "weight": 1.0}',
        ),
        format_dump_row("Synonym", "/c/fr/glace", "/c/en/ice_cream"),
        format_dump_row("Synonym", "/c/en/food", "/c/enm/fode"),
        format_dump_row("ExternalURL", "/c/en/food", "http://example.org/food"),
        format_dump_row("RelatedTo", "/c/en/food/n", "/c/en/food"),
    ]
)
CUSTOM_CSV = "head,relation,tail,weight\nIce  Cream,IsA,food,2.5\ncafe\u0301,AtLocation, high_street,\n"
EXCEL_CSV = (
    "Edges\r\nTail;Relation;Head;Weight\r\nfood;IsA;ice cream;2,5\r\nhigh street;AtLocation;Café;1\r\n"
)
FILES = {
    "assertions.csv": DUMP.encode(),
    "windows-assertions.csv": DUMP.replace("\n", "\r\n").encode("utf-8-sig"),
    "assertions.csv.gz": gzip.compress(DUMP.encode(), mtime=0),
    "conceptnet.en.csv": "IsA\tice_cream\tfood\t2.5\nAtLocation\tcafé\thigh_street\t1.0\n".encode(),
    "custom.csv": CUSTOM_CSV.encode(),
    "excel.csv": EXCEL_CSV.encode("cp1252"),
}


def get_edge_weights(graph):
    return dict(zip(graph.get_triples(np.arange(len(graph.endpoints))), graph.weights.tolist(), strict=True))


def write_file(directory, name, content):
    (directory / name).write_bytes(content)
    return str(directory / name)


@pytest.mark.parametrize("name", FILES)
def test_every_layout_gives_the_same_graph(tmp_path, name):
    graph = load_graph(write_file(tmp_path, name, FILES[name]))
    assert get_edge_weights(graph) == EXPECTED_WEIGHTS
    expected = build_graph("ice cream|IsA|food|2.5", "café|AtLocation|high street")
    assert graph.fingerprint == expected.fingerprint


def test_index_is_cached_until_the_file_changes(tmp_path, monkeypatch):
    path = write_file(tmp_path, "custom.csv", FILES["custom.csv"])
    first = load_graph(path)
    with monkeypatch.context() as patch:
        patch.delattr("mvpqa.features.graph.graph.read_edges")
        assert get_edge_weights(load_graph(path)) == EXPECTED_WEIGHTS
    write_file(tmp_path, "custom.csv", FILES["custom.csv"].replace(b"2.5", b"3.5"))
    assert load_graph(path).fingerprint != first.fingerprint


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("g.csv", b"head,relation,tail\na,R,b\nc,R,\n", "g.csv, row 3: an edge needs a tail"),
        ("g.csv", b"head,relation,tail\na,R,b\n_,R,b\n", "g.csv, row 3: an edge needs a head"),
        ("g.csv", b"head,relation,tail,weight\na,R,b,heavy\n", "g.csv, row 2: the weight 'heavy'"),
        ("g.csv", b"head,relation,tail,weight\na,R,b,nan\n", "g.csv, row 2: the weight 'nan'"),
        ("g.csv", b"from,via,to\na,R,b\n", "columns=head:from,relation:via,tail:to"),
        ("g.csv", b"head,relation,tail\n", "g.csv: it has no edge"),
        ("g.csv", format_dump_row("IsA", "/c/fr/chat", "/c/fr/animal").encode(), "only English"),
        ("g.csv", (DUMP + "/a/[truncated\n").encode(), "g.csv: .*Row #8"),
        ("g.csv.gz", gzip.compress(DUMP.encode() * 200, mtime=0)[:-40], "g.csv.gz: Truncated"),
    ],
)
def test_invalid_graph_raises_and_writes_no_index(tmp_path, mvp_home, name, content, message):
    with pytest.raises(UserError, match=message):
        load_graph(write_file(tmp_path, name, content))
    assert not list(mvp_home.rglob("*.npy"))


def test_write_failure_reports_the_os_error(tmp_path):
    graph = build_graph(*(f"a{n}|IsA|b" for n in range(5000)))
    with limit_file_size(1000), pytest.raises(OSError, match="File too large"):
        graph.save(tmp_path / "index")


def test_load_rebuilds_linker_for_another_lemmatiser_and_rejects_newer_format(tmp_path):
    directory = tmp_path / "index"
    build_graph("mouse|IsA|animal").save(directory)
    metadata = json.loads((directory / "graph.json").read_text())
    np.save(directory / "keys.npy", np.zeros(2, dtype=np.uint64))
    (directory / "graph.json").write_text(json.dumps(metadata | {"lemmatiser": "another"}))
    assert Graph.load(directory).linker.link(["three mice"]).concept.tolist() == [1]
    (directory / "graph.json").write_text(json.dumps(metadata | {"format": 99}))
    with pytest.raises(UserError, match="newer mvpqa"):
        Graph.load(directory)


def test_saving_a_format_1_index_reproduces_its_files(tmp_path):
    Graph.load(FORMAT_1_INDEX).save(tmp_path / "index")
    saved = {path.name: path.read_bytes() for path in (tmp_path / "index").iterdir()}
    stored = {path.name: path.read_bytes() for path in FORMAT_1_INDEX.iterdir()}
    assert saved.keys() == stored.keys()
    assert json.loads(saved["graph.json"]) == json.loads(stored["graph.json"]) | {"lemmatiser": LEMMATISER}
    for name in ("ends.npy", "relation.npy", "weight.npy"):
        assert saved[name] == stored[name]


@pytest.mark.slow
def test_conceptnet_dump_matches_reference_parser(public_data):
    path = public_data / "formats" / "conceptnet-assertions.csv"
    expected = {}
    for line in path.read_text(encoding="utf-8").splitlines():
        _, relation, head_uri, tail_uri, details = line.split("\t")
        if head_uri.startswith("/c/en/") and tail_uri.startswith("/c/en/"):
            head = head_uri.split("/")[3].replace("_", " ")
            tail = tail_uri.split("/")[3].replace("_", " ")
            edge = (head, relation.removeprefix("/r/"), tail)
            if head != tail:
                expected[edge] = max(expected.get(edge, 0), json.loads(details)["weight"])
    assert len(expected) > 80
    assert get_edge_weights(load_graph(str(path))) == expected
