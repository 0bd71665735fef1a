extends: paper
backbone: LIAMF-USP/aristo-roberta
data: obqa
batch_size: 4
prefix_length: 120
