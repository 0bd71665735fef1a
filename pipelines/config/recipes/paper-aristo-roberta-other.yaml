# The column for SocialIQA, PIQA and RiddleSense. Set data=piqa or data=riddlesense for those.
extends: paper
backbone: LIAMF-USP/aristo-roberta
data: siqa
