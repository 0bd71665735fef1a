extends: paper-deberta-xlarge-obqa
backbone: microsoft/deberta-v2-xxlarge
batch_tokens: 2048
