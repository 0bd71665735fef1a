"""A handler that quotes an exception's message must accept a blank one."""

import pytest
from redis import RedisError
from sqlalchemy.exc import SQLAlchemyError

from mvpqa.features.store import feast_repository
from mvpqa.features.store.online import OnlineRetriever
from mvpqa.infra.errors import UserError
from mvpqa.models.encoder.pretrained import from_pretrained
from mvpqa.models.errors import ModelError
from mvpqa.pipelines.featurization.builder import build_features
from mvpqa.pipelines.preparation.recipe_resolution import load_recipe


@pytest.mark.parametrize("message", ["", "\n"])
@pytest.mark.parametrize("error_type", [SQLAlchemyError, RedisError])
def test_feast_failure_names_the_error_type(error_type, message):
    with (
        pytest.raises(UserError, match=f"used: {error_type.__name__}$"),
        feast_repository.translate_store_errors(),
    ):
        raise error_type(message)


@pytest.mark.parametrize("message", ["", "\n"])
def test_loading_failure_names_the_error_type(message):
    class FailingLoader:
        @staticmethod
        def from_pretrained(*_, **__):
            raise OSError(message)

    with pytest.raises(ModelError, match=r"transformers says: OSError$"):
        from_pretrained(FailingLoader, "backbone", None)


def test_retriever_is_the_fallback_after_an_online_store_failure(monkeypatch, capsys):
    def raise_timeout(**_):
        raise TimeoutError

    stored_features = build_features(load_recipe(train_size=20))
    questions = stored_features.dataset.dev[:2]
    monkeypatch.setattr(feast_repository, "connect_feature_store", raise_timeout)
    assert OnlineRetriever(stored_features.retriever).retrieve(
        questions
    ) == stored_features.retriever.retrieve(questions)
    assert "seconds: TimeoutError" in capsys.readouterr().err
