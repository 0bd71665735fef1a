"""The Markdown card that says what a registered model is, and which data it contains."""

from collections.abc import Iterator, Sequence

from ..evaluation.metrics import Accuracy
from ..inference.bundle import ModelBundle
from ..inference.lineage import ModelLineage
from ..inference.predictor import EnsembleSpec

_OVERLAP_NOTE = "**Its start or a member was trained on dev questions**, so that accuracy is an overestimate."


def format_model_card(
    name: str,
    members: Sequence[ModelBundle],
    lineage: ModelLineage,
    accuracy: Accuracy,
    ensemble: EnsembleSpec | None,
) -> str:
    paragraphs = [
        f"# {name}",
        f"Answers multiple-choice questions. Dev accuracy on `{lineage.tags['data']}`: {accuracy}. Dev also "
        f"chose the {'checkpoints and weights' if ensemble else 'checkpoint'}, so it is an overestimate.",
    ]
    if set(lineage.question_hashes["dev"]) & set(lineage.question_hashes["train"]):
        paragraphs.append(_OVERLAP_NOTE)
    paragraphs += lineage.notes
    if source := lineage.tags.get("updated_from"):
        paragraphs.append(f"It has the weights of `{source}`, and another graph.")
    if ensemble:
        paragraphs.append(f"An ensemble, by the method `{ensemble.combination.method}`, of copies of these:")
        for uri, weight, member in zip(ensemble.members, ensemble.combination.weights, members, strict=True):
            paragraphs.append(f"- `{uri}`, weight {weight:.2f}. {_describe_architecture(member)}")
    else:
        paragraphs.append(_describe_architecture(members[0]))
    paragraphs.append("Frozen weights are not included: they are fetched and checked on loading.")
    paragraphs += dict.fromkeys(note for member in members for note in _describe_data(member))
    return "\n\n".join(paragraphs) + "\n"


def _describe_architecture(member: ModelBundle) -> str:
    config = member.scorer.config
    layers = f"layers {config.frozen_layer_count + 1} to {config.readout_layer}"
    if member.scorer.tuned:
        trained_part = f"Fine-tuned {layers}"
    elif config.prefix_length:
        trained_part = f"A prefix of {config.prefix_length} on {layers}"
    else:
        trained_part = f"A head on layer {config.readout_layer}"
    description = f"{trained_part} of `{member.backbone.name}`, with the views `{member.recipe.views}`."
    if member.path_scorer:
        description += (
            f" The scores of the graph's paths are added, with weight {member.path_scorer.graph_weight:.2f}."
        )
    if member.recipe.view_features != "none":
        description += f" So are the view features `{member.recipe.view_features}`."
    if member.mke:
        inputs = ", ".join(["subgraphs", *(f"{modality}s" for modality in member.mke.encodings)])
        description += f" It is an MKE model, which also reads {inputs}."
    return description


def _describe_data(member: ModelBundle) -> Iterator[str]:
    retriever = member.pruned_retriever
    if graph := retriever.graph:
        licence = (
            "The graph is from ConceptNet 5, by the Commonsense Computing Initiative, under CC BY-SA 4.0."
            if graph.from_conceptnet
            else "The graph stays under the licence of the file that it came from."
        )
        pool = f"{len(retriever.pool):,} training questions with their answers, and " * bool(retriever.pool)
        yield (
            f"**This model contains data**: {pool}all {len(graph.endpoints):,} edges of the graph. "
            f"Share it only with those who may see that data. {licence}"
        )
    if retriever.aliases:
        yield f"It contains {len(retriever.aliases):,} aliases of the graph's concepts."
    if member.mke and (resources := member.mke.resources):
        licences = sorted({resource.licence.replace("`", "") for resource in resources})
        yield (
            f"**It contains thumbnails of {len(resources):,} images**, with their captions, encodings and "
            f"sources, and the questions' keywords. The images' licences are: `{'`, `'.join(licences)}`."
        )
    if retriever.book:
        yield f"It contains the {len(retriever.book):,} facts of the data set's book."
