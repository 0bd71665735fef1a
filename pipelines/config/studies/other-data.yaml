title: "Table 7: SocialIQA, PIQA and RiddleSense"
rows:
  mvp: {title: MVP-Tuning}
  fine-tuned: {title: "Fine-tuned, no knowledge", tuning: full, views: none, readout_layer: last, checkpoint_seconds: 900}
columns:
  siqa: {title: SocialIQA, data: siqa}
  piqa: {title: PIQA, data: piqa}
  riddlesense: {title: RiddleSense, data: riddlesense}
paper:
  mvp: {siqa: 79.12, piqa: 78.94, riddlesense: 64.54}
  fine-tuned: {siqa: 78.25, piqa: 77.53, riddlesense: 60.72}
