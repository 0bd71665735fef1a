title: "Table 9: the views of the knowledge"
note: >-
  The paper heads this table RoBERTa-large, but its OpenBookQA column matches its AristoRoBERTa results, which read
  facts too. Ours is closed book. Siblings are questions that share two choices.
settings: {views: multi, path_scorer: false}
rows:
  self: {title: Self view, views: self}
  consensus: {title: Consensus view, views: consensus}
  multi-hop: {title: Multi-hop, views: multi-hop}
  multi: {title: Multi-view, views: multi}
  no-siblings: {title: "Multi-view, siblings excluded", views: multi, siblings: exclude}
  paths: {title: "The path scorer, with views=auto", views: auto, path_scorer: true}
columns:
  csqa: {title: CommonsenseQA, data: csqa}
  inhouse: {title: CommonsenseQA in-house, data: csqa-inhouse, split: test}
  obqa: {title: OpenBookQA (the paper's is AristoRoBERTa's), data: obqa, split: test}
paper:
  no-knowledge: {csqa: 76.82, obqa: 80.04}
  self: {csqa: 80.42, obqa: 86.8}
  consensus: {csqa: 78.46, obqa: 85.4}
  multi-hop: {csqa: 79.11, obqa: 84.0}
  multi: {csqa: 83.29, obqa: 87.6}
