title: "Table 10: initialising the prefix"
note: >-
  Relation initialisation has a prefix as long as the graph has relations, which is 34 in the paper. The paper heads
  this table RoBERTa-large, but its OpenBookQA figures are at the level of its AristoRoBERTa results.
settings: {prefix_length: 34}
rows:
  random: {title: Random}
  relation: {title: From the relations' names, prefix_init: relation, prefix_form: mlp, learning_rate: 1e-3}
columns:
  csqa: {title: CommonsenseQA, data: csqa}
  obqa: {title: OpenBookQA, data: obqa, split: test}
paper:
  random: {csqa: 82.47, obqa: 87.0}
  relation: {csqa: 82.39, obqa: 86.2}
