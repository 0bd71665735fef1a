extends: roberta-large
backbone: LIAMF-USP/aristo-roberta
