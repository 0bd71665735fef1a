title: "Table 3: larger backbones on OpenBookQA"
note: >-
  The controls have AristoRoBERTa. Table 3 calls two rows DeBERTa-xxlarge; the one of 900M parameters is
  DeBERTa-xlarge. The authors' code gives each question its gold fact, so the paper's figures are probably not
  comparable with facts retrieved from the book.
settings: {recipe: aristo-roberta}
rows:
  aristo: {title: AristoRoBERTa}
  xlarge: {title: DeBERTa-xlarge, recipe: deberta-xlarge}
  xxlarge: {title: DeBERTa-xxlarge, recipe: deberta-xxlarge}
columns:
  obqa: {title: OpenBookQA with its book, data: obqa-book, split: test}
paper:
  aristo: {obqa: 87.50}
  xlarge: {obqa: 87.63}
  xxlarge: {obqa: 91.3}
