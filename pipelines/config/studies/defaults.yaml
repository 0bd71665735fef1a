title: The default model against its parts
note: No paper has this table. OpenBookQA is closed book.
settings: {recipe: sample}
rows:
  default: {title: The default}
  self: {title: The self view alone, views: self, path_scorer: false}
  no-siblings: {title: "The default, siblings excluded", siblings: exclude}
columns:
  csqa: {title: CommonsenseQA, data: csqa}
  obqa: {title: OpenBookQA, data: obqa}
  siqa: {title: SocialIQA, data: siqa}
