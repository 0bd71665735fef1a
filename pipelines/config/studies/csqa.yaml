title: "Table 5: CommonsenseQA"
rows:
  mvp: {title: MVP-Tuning}
  no-siblings: {title: "MVP-Tuning, siblings excluded", siblings: exclude}
  joint: {title: "MVP-Tuning, all choices in one sequence", layout: joint}
  fine-tuned: {title: "Fine-tuned, no knowledge", tuning: full, views: none, readout_layer: last, checkpoint_seconds: 900}
columns:
  official: {title: Official split, data: csqa}
  inhouse-dev: {title: In-house split, data: csqa-inhouse}
  inhouse-test: {title: In-house split, data: csqa-inhouse, split: test}
paper:
  mvp: {official: 83.29, inhouse-dev: 81.13, inhouse-test: 75.89}
  fine-tuned: {official: 77.15, inhouse-dev: 73.07, inhouse-test: 68.69}
