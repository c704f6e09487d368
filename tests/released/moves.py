"""The pinned settings and runs that a corrected default has moved. Each gets a new name, and all others keep theirs."""

import re

_GENERATED = "delay|delay-long|copying|selective-copying|induction-heads|mqar|adding|parity|.*-easy|.*-generated"

# Each pattern is searched for in the settings of `surface.json`.
SETTINGS = {
    "a generator draws each split from a stream of its own": rf"task=({_GENERATED})( |$)",
    "text holds out no review that it trains on": r"task=text( |$)",
    "a Transformer has the same defaults however it is chosen": r"model\.backbone=transformer",
    "an LSTM has a rate at which it learns": r"recipe=small task=delay model=lstm",
    "the published recipe trains as the authors' code does": r"recipe=published .*model=(?!lru)",
    "the matched recipe gives each backbone a shape that suits its size": r"recipe=matched",
}

# Each pattern is matched against the start of the name of a finished run.
RUNS = {
    "a generator draws each split from a stream of its own": "recall|lookup|expressions|paths",
    "a series is standardized": "pressure",
    "a forecast scores measured targets only": "demand",
    "real targets are standardized": "waves-dplr",
    "a causal model that answers at each step has a causal norm": "levels",
    "an LSTM has a rate at which it learns": "reviews-lstm",
}

# These runs keep their scores, but are held against a stronger trivial answer than the commonest class.
STRONGER_BASELINES = "recall|lookup|expressions"

# These settings take a published run back to what it was.
BEFORE_LOCK_STEP = (
    "train.schedule=cosine train.drop_last=false model.padding=ignored model.unit_circle=false model.unit_b=false "
    "model.discretization=null model.conventions=torch model.norm_momentum=0.1 model.embedding_rows=null"
)

# These keep their names, and get other data: equal inputs stay within one split.
RECUT = {"52d7110": "reviews|pairs", "dd46821": "repeats"}


def moves_settings(settings):
    return any(re.search(pattern, settings) for pattern in SETTINGS.values())


def moves_run(name):
    return any(re.match(pattern, name) for pattern in RUNS.values())


def recuts(release, name):
    return bool(re.match(RECUT[release], name))
