from mvpqa.models.mke.pretrainer import PretrainingScorer
from mvpqa.models.scoring.config import MkeConfig, ScorerConfig
from mvpqa.models.scoring.prefix import build_prefix


def test_module_groups_contain_every_parameter():
    config = ScorerConfig("first", 1, 1, 2, MkeConfig({"image": 6}, 4, 4, 1, 1, "both", 10))
    scorer = PretrainingScorer(config, build_prefix("table", 1, 2, 8), 8)
    modules = [module for group in scorer.get_module_groups().values() for module in group]
    assert {parameter for module in modules for parameter in module.parameters()} == set(scorer.parameters())
