title: "Table 2: OpenBookQA"
note: >-
  AristoRoBERTa reads facts retrieved from the book here. The authors' code gives each question its gold fact,
  so the paper's figures above 87 are probably not comparable.
rows:
  mvp: {title: MVP-Tuning}
  fine-tuned: {title: "Fine-tuned, no knowledge", tuning: full, views: none, readout_layer: last, checkpoint_seconds: 900}
columns:
  roberta: {title: RoBERTa-large, data: obqa, split: test}
  aristo: {title: AristoRoBERTa, recipe: aristo-roberta, data: obqa-book, split: test}
paper:
  mvp: {roberta: 71.00, aristo: 87.50}
  fine-tuned: {roberta: 64.80, aristo: 78.40}
