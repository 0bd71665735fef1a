title: "MKE, Table 5: fusion of the text (TF) and of the graph (GF)"
settings: {recipe: paper-mke}
rows:
  mku: {title: Base + MKU, fusion: none}
  text: {title: Base + MKU + TF, fusion: text}
  graph: {title: Base + MKU + GF, fusion: graph}
  mke: {title: Base + MKU + MKF}
columns:
  obqa: {title: OpenBookQA, data: obqa, split: test}
  csqa: {title: CommonsenseQA in-house, data: csqa-inhouse, split: test}
paper:
  mku: {obqa: 74.1, csqa: 77.9}
  text: {obqa: 74.7, csqa: 78.4}
  graph: {obqa: 74.5, csqa: 78.2}
  mke: {obqa: 74.9, csqa: 78.6}
