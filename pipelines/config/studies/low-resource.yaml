title: "Table 8: few training questions"
note: The consensus pool is the training subset alone. OpenBookQA is closed book.
settings: {split: test}
rows:
  mvp: {title: MVP-Tuning}
  fine-tuned: {title: "Fine-tuned, no knowledge", tuning: full, views: none, readout_layer: last, checkpoint_seconds: 900}
columns:
  csqa-425: {title: "CommonsenseQA in-house, 425 questions", data: csqa-inhouse, train_size: 425}
  csqa-850: {title: "CommonsenseQA in-house, 850 questions", data: csqa-inhouse, train_size: 850}
  csqa-1700: {title: "CommonsenseQA in-house, 1,700 questions", data: csqa-inhouse, train_size: 1700}
  obqa-298: {title: "OpenBookQA, 298 questions", data: obqa, train_size: 298}
  obqa-498: {title: "OpenBookQA, 498 questions", data: obqa, train_size: 498}
  obqa-991: {title: "OpenBookQA, 991 questions", data: obqa, train_size: 991}
paper:
  mvp: {csqa-425: 48.99, csqa-850: 61.16, csqa-1700: 67.12, obqa-298: 39.60, obqa-498: 49.00, obqa-991: 56.00}
  fine-tuned: {csqa-425: 29.66, csqa-850: 42.84, csqa-1700: 58.47, obqa-298: 37.00, obqa-498: 39.4, obqa-991: 41.47}
