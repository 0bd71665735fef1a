extends: deberta-xlarge
backbone: microsoft/deberta-v2-xxlarge
