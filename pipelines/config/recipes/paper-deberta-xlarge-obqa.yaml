extends: paper
backbone: microsoft/deberta-xlarge
data: obqa
batch_size: 2
learning_rate: 2e-4
head_learning_rate: 2e-4
# Table 11 says 100. Table 3 says 120, and its parameter counts confirm 120.
prefix_length: 120
