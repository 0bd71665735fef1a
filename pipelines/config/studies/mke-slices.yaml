title: "MKE, Table 2: questions that take more reasoning"
note: OpenBookQA's and CommonsenseQA's dev questions are pooled. The paper does not define its slices, so ours differ.
settings: {recipe: paper-mke, data: [obqa, csqa-inhouse]}
rows:
  fine-tuned: {title: "RoBERTa-large, fine-tuned", model: mvp, start_from: none, tuning: full, views: none, readout_layer: last}
  base: {title: "Base, which is DRAGON", modalities: none, fusion: none}
  mke: {title: MKE}
columns:
  negation: {title: Negation, slice: Negation}
  conjunction: {title: Conjunction, slice: Conjunction}
  hedge: {title: Hedge, slice: Hedge}
  entities: {title: 10 entities, slice: 10 or more entities}
  phrases: {title: 3 prepositional phrases, slice: 3 or more prepositional phrases}
paper:
  fine-tuned: {negation: 61.7, conjunction: 70.9, hedge: 68.6, entities: 74.5, phrases: 73.1}
  base: {negation: 75.2, conjunction: 79.6, hedge: 77.5, entities: 83.5, phrases: 80.9}
  mke: {negation: 77.6, conjunction: 82.8, hedge: 81.9, entities: 88.7, phrases: 85.2}
