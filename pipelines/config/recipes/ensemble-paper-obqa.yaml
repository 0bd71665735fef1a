# The leaderboard ensemble of MVP-Tuning's footnote 6. Train each of these first:
#   mvp train paper-deberta-v3-large-obqa name=deberta-v3-large-obqa
members:
  - models:/deberta-v3-large-obqa/latest
  - models:/aristo-roberta-obqa/latest
  - models:/deberta-xxlarge-obqa/latest
  - models:/unimc-deberta-xxlarge-obqa/latest
# The paper does not say how it combines them.
method: mean
one_at_a_time: true
