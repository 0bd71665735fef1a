extends: paper
backbone: FacebookAI/roberta-large
data: obqa
batch_size: 4
prefix_length: 120
