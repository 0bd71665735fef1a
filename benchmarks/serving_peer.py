"""The serving benchmark's peer: stock transformers as an MLflow model. MLflow runs this file as a script."""

from typing import Any

import torch
from mlflow.models import set_model
from mlflow.pyfunc.model import PythonModel
from transformers import AutoModelForSequenceClassification, AutoTokenizer

BATCH_SIZE = 32  # Rows, sorted by length to minimise padding.


class StockModel(PythonModel):
    """Scores each row with the whole backbone and an untrained head. The client has done the retrieval."""

    _skip_type_hint_validation = True

    def load_context(self, context: Any) -> None:
        name = context.model_config["backbone"]
        self.tokenizer = AutoTokenizer.from_pretrained(name)
        self.model = AutoModelForSequenceClassification.from_pretrained(name, num_labels=1).eval()

    def predict(self, context, model_input, params=None) -> Any:  # noqa: ANN001
        questions = model_input.to_dict("records")
        rows = [(question["question"], choice) for question in questions for choice in question["choices"]]
        scores = torch.empty(len(rows))
        with torch.inference_mode():
            for indices in torch.tensor([len(a + b) for a, b in rows]).argsort().split(BATCH_SIZE):
                batch = self.tokenizer([rows[i] for i in indices], padding=True, return_tensors="pt")
                scores[indices] = self.model(**batch).logits[:, 0]
        return [row.softmax(0).tolist() for row in scores.split([len(q["choices"]) for q in questions])]


set_model(StockModel())
