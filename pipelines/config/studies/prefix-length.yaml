title: "Figure 4: the length of the prefix"
note: The paper's text gives no values for this figure.
rows:
  p8: {title: A prefix of 8, prefix_length: 8}
  p16: {title: A prefix of 16, prefix_length: 16}
  p32: {title: A prefix of 32, prefix_length: 32}
  p64: {title: A prefix of 64, prefix_length: 64}
  p128: {title: A prefix of 128, prefix_length: 128}
columns:
  csqa: {title: CommonsenseQA, data: csqa}
