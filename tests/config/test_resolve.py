import pytest

from lra_bench import catalog, resources
from lra_bench.config.model_files import model_settings
from lra_bench.config.recipe import load_recipe, section_settings
from lra_bench.config.resolve import Resolver, config_from_dict, resolve
from lra_bench.config.settings import config_to_dict, parse_overrides
from lra_bench.errors import UserError

LRA = ["listops", "text", "retrieval", "image", "pathfinder", "pathx"]


def from_command_line(line):
    return Resolver().resolve(parse_overrides(line.split())).config


def name_of(line):
    return Resolver().resolve(parse_overrides(line.split())).name


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("model.d_modl=8", "Did you mean 'model.d_model'"),
        ("lr=0.1", "Did you mean 'train.lr'"),
        ("model.d_model", "Write model.d_model=VALUE"),
        ("model.d_model=", "has no value"),
        ("model.d_model=wide", "'model.d_model' has the wrong type"),
        ("model.d_model=8.5", "'model.d_model' has the wrong type"),
        ("model.d_model=null", "model.d_model"),
        ("model.prenorm=off", "takes true or false"),
        ("train.lr=nan", "finite"),
        ("train.lr=0", "above zero"),
        ("seed=-1", "cannot be negative"),
        ("model.norm=off", "cannot be 'off'"),
        ("model=diagnal", "Did you mean 'diagonal'"),
        ("task=smnst", "Did you mean 'smnist'"),
        ("model.init=LegS", "Did you mean 'legs'"),
        ("recipe=published", "Use recipe=small"),
        ("model=dplr model.init=gaussian", "Use model=dense"),
        ("model=dplr model.init=legs+lin", "Use model=diagonal"),
        ("model=dplr model.discretization=zoh", "bilinear rule only"),
        ("model=diagonal model.backend=keops", "model.backend of the diagonal backbone"),
        ("model=dense model.init=gaussian model.real_scale=2", "model.init=gaussian has none"),
        ("model.d_state=7", "must be even"),
        ("model.n_ssm=5", "must divide"),
        ("model.init=legs+fout model.n_ssm=1", "mixes 2 systems"),
        ("model.dt_min=1", "cannot exceed"),
        ("model.layer_args.n_heads=2", "has no model.layer_args.n_heads"),
        ("model=transformer model.taps=4", "has none"),
        ("model=transformer model.layer_args.n_heads=5", "must divide"),
        *((f"{key}=2", f"'{key}' is not a setting") for key in ("train.parent", "train.parent_objective", "edition")),
        *((f"{key}=2", f"'{key}' is not a setting") for key in ("model.reads", "model.version")),
        ("train.batch_size=2 trainer.devices=3", "too small to share"),
    ],
)
def test_a_mistake_is_refused_with_its_remedy(line, message):
    with pytest.raises(UserError, match=message):
        from_command_line(f"task=delay {line}")


def test_later_layers_win(tmp_path):
    recipe, model = tmp_path / "recipe.yaml", tmp_path / "model.yaml"
    recipe.write_text(
        "model: {d_model: 2, n_layers: 2, d_state: 2, taps: 2}\n"
        "tasks: {smnist: {model: {n_layers: 4, d_state: 4, taps: 4}}}"
    )
    model.write_text("model: {backbone: dense, d_state: 6, taps: 6}")
    found = from_command_line(f"model.taps=8 task=psmnist recipe={recipe} model={model}").model
    assert (found.norm, found.d_model, found.n_layers, found.d_state, found.taps) == ("batch", 2, 4, 6, 8)


@pytest.mark.slow
@pytest.mark.parametrize("task", resources.available("task"))
def test_every_task_has_a_small_recipe_and_defaults_to_its_published_one(task):
    assert resolve({"task": task}).config.recipe == ("published" if task in [*LRA, "scifar"] else "small")
    for model in catalog.BACKBONES:
        assert resolve({"task": task, "recipe": "small", "model": model}).config.model.backbone == model


@pytest.mark.parametrize("task", ["listops", "pathfinder", "pathx"])
def test_a_generated_task_can_borrow_the_published_recipe(task):
    borrowed, published = (
        resolve({"task": f"{task}-generated", "recipe": "published"}).config,
        resolve({"task": task}).config,
    )
    assert (borrowed.model, borrowed.train) == (published.model, published.train)


@pytest.mark.parametrize("recipe", resources.available("recipe"))
def test_every_recipe_names_its_source(recipe):
    assert load_recipe(recipe).source


@pytest.mark.parametrize("recipe", resources.available("recipe"))
def test_no_model_file_hides_what_a_recipe_sets_for_that_backbone(recipe):
    for backbone, part in load_recipe(recipe).backbones.items():
        for entry in [{"model": part.model, "train": part.train}, *part.tasks.values()]:
            assert not section_settings(entry or {}, recipe).keys() & model_settings(backbone).keys(), backbone


@pytest.mark.parametrize("recipe", ["medium", "matched"])
def test_a_recipe_for_a_few_tasks_suits_every_backbone_and_refuses_other_tasks(recipe):
    for task in load_recipe(recipe).tasks:
        for model in catalog.BACKBONES:
            assert resolve({"task": task, "recipe": recipe, "model": model}).config.model.backbone == model
    with pytest.raises(UserError, match="no settings for the task 'delay'"):
        resolve({"task": "delay", "recipe": recipe})


def test_a_users_folder_hides_the_bundled_file(tmp_path, monkeypatch):
    (tmp_path / "configs/model").mkdir(parents=True)
    (tmp_path / "configs/model/dplr.YML").write_text("model: {backbone: dplr, d_state: 10}")
    monkeypatch.chdir(tmp_path / "configs")
    monkeypatch.setenv("LRA_BENCH_PATH", str(tmp_path))
    assert from_command_line("task=delay model=dplr").model.d_state == 10


def test_text_is_never_interpolated():
    config = resolve(
        {"task": "delay", "model.backbone": "mine:Layer", "model.layer_args.note": "${oc.env:HOME}"}
    ).config
    assert config.model.layer_args == {"note": "${oc.env:HOME}"}


def test_a_layers_argument_can_be_a_mapping_however_it_is_written():
    nested = resolve({"task": "delay", "model": {"backbone": "mine:Layer", "layer_args": {"gate": {"in": {"a": 1}}}}})
    typed = resolve(parse_overrides(["task=delay", "model.backbone=mine:Layer", "model.layer_args.gate={in: {a: 1}}"]))
    assert typed.config.model.layer_args == nested.config.model.layer_args == {"gate": {"in": {"a": 1}}}


def test_a_stored_config_comes_back_whole():
    config = from_command_line("task=image model=transformer train.lr=3e-4 trainer.precision=bf16")
    assert config_from_dict(config_to_dict(config), "stored") == config


@pytest.mark.parametrize(
    ("change", "renames"),
    [
        *((line, True) for line in ("seed=1", "train.batch_size=8", "model.init=fout", "trainer.precision=bf16")),
        *((line, False) for line in ("trainer.devices=2", "trainer.workers=3", "trainer.logger=wandb")),
        *((line, False) for line in ("model.n_ssm=32", "model.discretization=bilinear", "train.lr=1e-2")),
    ],
)
def test_only_scientific_settings_name_a_run(change, renames):
    assert (name_of(f"task=delay {change}") != name_of("task=delay")) == renames


@pytest.mark.parametrize(("hard", "easy"), [("pathfinder-generated", "pathfinder-easy"), ("parity", "parity-easy")])
def test_a_recipe_says_where_it_stays_at_chance_and_names_a_task_that_it_learns(capsys, hard, easy):
    resolve({"task": hard, "recipe": "small", "model": "diagonal"})
    assert f"task={easy}" in capsys.readouterr().err
    resolve({"task": easy, "recipe": "small", "model": "diagonal"})
    assert "chance" not in capsys.readouterr().err


def test_the_matched_recipe_does_not_warn_of_chance_on_parity(capsys):
    resolve({"task": "parity", "recipe": "matched", "model": "lstm"})
    assert "chance" not in capsys.readouterr().err


def settings_of(line):
    config = from_command_line(line)
    return config.model, config.train


def test_a_backbone_has_its_defaults_however_it_is_named(tmp_path):
    for line in ("task=delay", "task=listops", "task=text recipe=medium", "task=mqar recipe=matched"):
        for backbone in catalog.BACKBONES:
            assert settings_of(f"{line} model={backbone}") == settings_of(f"{line} model.backbone={backbone}")
        model, train = settings_of(f"{line} model.backbone=transformer")
        assert (model.norm, model.prenorm, train.lr) == ("layer", True, 0.003 if "matched" in line else 0.001)


def test_a_recipes_part_for_a_backbone_wins_over_that_backbones_defaults(tmp_path):
    (tmp_path / "lab.yaml").write_text("backbones: {transformer: {train: {lr: 0.0003}, model: {norm: rms}}}")
    model, train = settings_of(f"task=delay model=transformer recipe={tmp_path}/lab.yaml")
    assert (train.lr, model.norm, model.prenorm) == (0.0003, "rms", True)


@pytest.mark.parametrize("name", ["image", "smnist", "pathx", "parity"])
def test_a_bundled_recipe_knows_no_task_by_the_name_of_its_file(tmp_path, name, capsys):
    for each in (name, "mine"):
        (tmp_path / f"{each}.yaml").write_text("source: {kind: arrays, path: a.npz}\ninput: {kind: series}")
    assert settings_of(f"task={tmp_path}/{name}.yaml") == settings_of(f"task={tmp_path}/mine.yaml")
    assert not capsys.readouterr().err
    with pytest.raises(UserError, match="no settings for the task"):
        from_command_line(f"task={tmp_path}/{name}.yaml recipe=published")


def test_recipes_follow_extends_and_a_users_recipe_knows_their_files(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: image")
    (tmp_path / "lab.yaml").write_text("tasks: {mine: {model: {d_model: 6}}, image: {model: {d_model: 4}}}")
    assert settings_of(f"task={tmp_path}/mine.yaml") == settings_of("task=image")
    assert settings_of(f"task={tmp_path}/mine.yaml recipe={tmp_path}/lab.yaml")[0].d_model == 6


@pytest.mark.parametrize(
    ("line", "norm"),
    [
        ("model.bidirectional=false", "layer"),
        ("model.bidirectional=false model=s5", "layer"),
        ("model.bidirectional=false train.objective=masked", "layer"),  # Its weights must fit the child's.
        ("model.bidirectional=false model=mamba2", "rms"),
        ("model.bidirectional=false model.norm=batch", "batch"),
        ("model.bidirectional=true", "batch"),
    ],
)
def test_a_causal_model_that_answers_at_each_step_gets_a_causal_norm(tmp_path, line, norm):
    (tmp_path / "tags.yaml").write_text(
        "source: {kind: arrays, path: a.npz}\ninput: {kind: series}\nobjective: tagging"
    )
    assert settings_of(f"task={tmp_path}/tags.yaml {line}")[0].norm == norm
