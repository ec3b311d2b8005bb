"""`lfsr train`: one network, outside any track."""

from challenge import options as verbs
from challenge.console import Report, say
from challenge.files import read_record
from challenge.member_options import MemberOptions
from challenge.pipeline import train_unfinished
from challenge.runs import RunFolder
from challenge.runtime import Runtime
from challenge.settings import choose_preset, make_recipes, parse_assignments
from challenge.tasks import task_of
from challenge.training.job import RECORD, WEIGHTS, Job
from challenge.training_data import prepare_training_data
from challenge.weight_files import load_sources
from models.registry import architecture_of


def run_training(options: verbs.Train) -> Report:
    member = MemberOptions(
        model=options.model,
        set=parse_assignments(options.set),
        **{name: getattr(options, name) for name in ("loss", "hard_fraction", "pretrain", "start", "teacher")},
    )
    preset = choose_preset(options)
    (recipe,) = make_recipes([member], preset, options)
    name, task = options.model or architecture_of(recipe.network), task_of(recipe.network)
    runtime = Runtime.of(recipe.network, options.precision, options.compile)
    say(f"{name} in {options.run}: preset {preset}, on {runtime}.")
    data = prepare_training_data(options, RunFolder(options.run), task)
    job = Job(name, options.run, recipe, data.training, data.validation, options.sets_budget, *load_sources(member))
    train_unfinished([job], options)

    metric, weights = task.metrics[0], job.folder / WEIGHTS
    best = max(read_record(job.folder / RECORD)["history"], key=metric.merit)
    scope = "the middles of the validation scenes" if recipe.validation_crop else "the validation scenes"
    text = f"{weights} has the weights of step {best['step']:.0f}: "
    text += f"{metric.in_words(best, 3)} on {scope}, which chose them."
    return Report(text, {"weights": str(weights), "step": best["step"], f"validation_{metric.key}": best[metric.key]})
