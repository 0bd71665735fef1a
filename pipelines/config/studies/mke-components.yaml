title: "MKE, Table 3: multi-modal knowledge (MKU) and fusion (MKF)"
settings: {recipe: paper-mke}
rows:
  base: {title: "Base, which is DRAGON", modalities: none, fusion: none}
  mku: {title: Base + MKU, fusion: none}
  mkf: {title: Base + MKF, modalities: none}
  mke: {title: Base + MKU + MKF}
columns:
  obqa: {title: OpenBookQA, data: obqa, split: test}
  csqa: {title: CommonsenseQA in-house, data: csqa-inhouse, split: test}
paper:
  base: {obqa: 72.0, csqa: 76.0}
  mku: {obqa: 74.1, csqa: 77.9}
  mkf: {obqa: 72.6, csqa: 76.5}
  mke: {obqa: 74.9, csqa: 78.6}
