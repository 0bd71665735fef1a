import re
import sys

import pytest

from mvpqa.pipelines.preparation.recipe_resolution import load_recipe
from tests.pipelines.support import ROOT


@pytest.mark.slow
def test_python_examples_in_the_docs_run(tiny_settings, monkeypatch, capsys):
    monkeypatch.setattr(
        "mvpqa.pipelines.train.load_recipe",
        lambda *arguments, **overrides: load_recipe(*arguments, **tiny_settings | overrides),
    )
    monkeypatch.setattr(sys, "path", sys.path.copy())
    pages = (path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))])
    examples = [code for page in pages for code in re.findall(r"```python\n(.*?)```", page, re.DOTALL)]
    assert examples
    for code in examples:
        exec(code, {})
    assert re.search("^(desert|river)$", capsys.readouterr().out, re.MULTILINE)
