backbone: FacebookAI/roberta-base
# A prefix on two layers gains nothing over the fitted head.
tuned_layers: all
learning_rate: 1e-2
