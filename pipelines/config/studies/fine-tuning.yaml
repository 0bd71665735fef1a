title: "Figure 5: prefix tuning against fine-tuning"
note: Both read multi-view knowledge. The paper's text gives no values for this figure.
settings: {views: multi, path_scorer: false, epochs: 10, patience: none}
curves: true
rows:
  prefix: {title: Prefix tuning}
  full: {title: Fine-tuning, tuning: full, readout_layer: last, checkpoint_seconds: 900}
columns:
  csqa: {title: CommonsenseQA, data: csqa}
