title: "MKE, Table 4: each kind of knowledge"
settings: {recipe: paper-mke, fusion: none}
rows:
  base: {title: "Base, which is DRAGON", modalities: none, fusion: none}
  image: {title: Base + image, modalities: image}
  caption: {title: Base + caption, modalities: caption}
  scene: {title: Base + scene graph, modalities: scene}
  mku: {title: Base + all three}
columns:
  obqa: {title: OpenBookQA, data: obqa, split: test}
  csqa: {title: CommonsenseQA in-house, data: csqa-inhouse, split: test}
paper:
  base: {obqa: 72.0, csqa: 76.0}
  image: {obqa: 73.2, csqa: 77.1}
  caption: {obqa: 72.8, csqa: 76.7}
  scene: {obqa: 73.0, csqa: 76.9}
  mku: {obqa: 74.1, csqa: 77.9}
