title: "Figure 3: the number of consensus items"
note: The paper's text gives no values for this figure.
settings: {views: multi, path_scorer: false}
rows:
  m0: {title: m = 0, m: 0}
  m1: {title: m = 1, m: 1}
  m2: {title: m = 2, m: 2}
  m3: {title: m = 3, m: 3}
  m5: {title: m = 5, m: 5}
  m10: {title: m = 10, m: 10}
columns:
  csqa: {title: CommonsenseQA, data: csqa}
