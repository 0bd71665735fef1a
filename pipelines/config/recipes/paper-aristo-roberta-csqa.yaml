extends: paper
backbone: LIAMF-USP/aristo-roberta
data: csqa
