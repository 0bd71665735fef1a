"""Times four members with one backbone, as an ensemble and one by one. Neither time includes loading."""

import argparse
from functools import partial
from operator import attrgetter

from mvpqa.features.data.datasets import load_dataset
from mvpqa.pipelines.ensemble import ensemble
from mvpqa.pipelines.inference.loading import load_model

from .report import print_ratios, time_call


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs=4, help="registered versions, whose ensemble is named `timed`")
    parser.add_argument("--questions", type=int, default=500, help="the number of dev questions")
    options = parser.parse_args()
    combined = load_model(ensemble(*options.models, method="mean", name="timed")["model_uri"])
    members = [*map(load_model, options.models)]
    questions = load_dataset(combined.lineage.data).dev[: options.questions]
    for predictor in (combined, *members):
        predictor.predict(questions[:8])
    times = {
        "mvpqa": time_call(partial(combined.predict, questions)),
        "Its members, one by one": sum(time_call(partial(member.predict, questions)) for member in members),
    }
    get_layout = attrgetter(
        "backbone.name", "scorer.config.frozen_layer_count", "scorer.config.readout_layer"
    )
    layouts = sorted({*map(get_layout, combined.members)})
    print_ratios(f"{len(questions)} questions; backbone, frozen layers and read-out: {layouts}", times)


if __name__ == "__main__":
    main()
