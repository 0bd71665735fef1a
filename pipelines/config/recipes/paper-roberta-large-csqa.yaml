extends: paper
backbone: FacebookAI/roberta-large
data: csqa
