backbone: FacebookAI/roberta-large
readout: first+stem+choice
learning_rate: 2e-2
head_learning_rate: 1e-4
