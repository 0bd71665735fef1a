title: "MKE, Table 6: HellaSwag, PIQA and SocialIQA"
note: The paper uses DRAGON's own splits of these. Ours are the official dev sets, which also choose the checkpoint.
settings: {recipe: paper-mke}
rows:
  fine-tuned: {title: "RoBERTa-large, fine-tuned", model: mvp, start_from: none, tuning: full, views: none, readout_layer: last}
  base: {title: "Base, which is DRAGON", modalities: none, fusion: none}
  mke: {title: MKE}
columns:
  hellaswag: {title: HellaSwag, data: hellaswag}
  piqa: {title: PIQA, data: piqa}
  siqa: {title: SocialIQA, data: siqa}
paper:
  fine-tuned: {hellaswag: 82.3, piqa: 79.4, siqa: 75.9}
  base: {hellaswag: 85.2, piqa: 81.1, siqa: 76.8}
  mke: {hellaswag: 87.6, piqa: 83.9, siqa: 78.7}
