title: "MKE, Table 1: OpenBookQA and CommonsenseQA"
settings: {recipe: paper-mke}
rows:
  fine-tuned: {title: "RoBERTa-large, fine-tuned", model: mvp, start_from: none, tuning: full, views: none, readout_layer: last}
  base: {title: "Base, which is DRAGON", modalities: none, fusion: none}
  mke: {title: MKE}
columns:
  obqa-dev: {title: OpenBookQA, data: obqa}
  obqa-test: {title: OpenBookQA, data: obqa, split: test}
  csqa-dev: {title: CommonsenseQA in-house, data: csqa-inhouse}
  csqa-test: {title: CommonsenseQA in-house, data: csqa-inhouse, split: test}
paper:
  fine-tuned: {obqa-dev: 66.8, obqa-test: 64.8, csqa-dev: 73.1, csqa-test: 68.7}
  base: {obqa-dev: 70.8, obqa-test: 72.0, csqa-dev: 79.3, csqa-test: 76.0}
  mke: {obqa-dev: 75.8, obqa-test: 74.9, csqa-dev: 81.4, csqa-test: 78.6}
