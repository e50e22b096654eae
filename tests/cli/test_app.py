import inspect
import os
import pkgutil
import subprocess
import sys
from collections import defaultdict
from importlib import import_module

import pytest
from typer.main import get_command

import slidescribe
from slidescribe.cli.app import app

COMMANDS = get_command(app).commands
REPORTS = '[{"id": "a", "report": "Lung, biopsy; Adenocarcinoma"}]'


@pytest.mark.parametrize(
    "arguments",
    [["--help"], ["lint", "r.json"], ["score", "r.json", "r.json"], ["inspect", "SLIDE"], ["list", "recipes"]],
)
def test_light_commands_load_no_pytorch_and_pipe_plain_text(cli, phantoms, tmp_path, arguments):
    (tmp_path / "r.json").write_text(REPORTS)
    arguments = [next(phantoms.test.iterdir()) if word == "SLIDE" else word for word in arguments]
    result = cli(*arguments, cwd=tmp_path, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {line.rpartition("|")[2].strip() for line in result.stderr.splitlines()}
    assert "typer" in imported
    assert "torch" not in imported
    assert result.stdout
    assert "\x1b" not in result.stdout + result.stderr


def test_importing_the_package_loads_nothing_heavy():
    code = "import sys, slidescribe; print('numpy' in sys.modules, 'typer' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


def test_the_shell_completes_commands(cli):
    asked = {"_SLIDESCRIBE_COMPLETE": "complete_bash", "COMP_WORDS": "slidescribe re", "COMP_CWORD": "1"}
    assert cli(env=os.environ | asked).stdout.split() == ["report", "review"]


def test_every_command_is_a_function():
    workflows = {module.name for module in pkgutil.iter_modules(import_module("slidescribe.workflows").__path__)}
    assert COMMANDS.keys() == workflows - {"steps", "load_model"} < set(slidescribe.__all__)
    assert all(inspect.isfunction(getattr(slidescribe, name)) for name in COMMANDS)


@pytest.mark.parametrize("name", COMMANDS)
def test_a_functions_keywords_are_its_commands_options(name):
    parameters = inspect.signature(getattr(slidescribe, name)).parameters
    options = {max(p.opts, key=len) for p in COMMANDS[name].params if p.param_type_name == "option"}
    keywords = {option.removeprefix("--").replace("-", "_") for option in options} - {"json", "browser"}
    assert keywords <= parameters.keys()
    assert {key for key, parameter in parameters.items() if parameter.kind is parameter.KEYWORD_ONLY} <= keywords


def test_every_option_has_help_and_one_short_form():
    short_forms = defaultdict(set)
    for name, command in COMMANDS.items():
        for option in (parameter for parameter in command.params if parameter.param_type_name == "option"):
            assert option.help, f"{name} {option.opts}"
            short_forms[max(option.opts, key=len)].add(min(option.opts, key=len))
    assert {name: forms for name, forms in short_forms.items() if len(forms) > 1} == {}


@pytest.mark.parametrize(
    "arguments",
    [
        ["lint", "missing.csv"],
        ["score", "r.json", "missing.json"],
        ["embed", "missing", "-o", "features"],
        ["train", "missing", "r.json", "-o", "model"],
        ["export", "missing", "--to", "csv", "-o", "out.csv"],
        ["leaderboard", "missing.toml", "-o", "board"],
        ["review", "missing"],
        ["curate", "missing", "r.json", "-o", "cohort"],
        ["compare", "missing", "r.json", "-o", "comparison"],
    ],
    ids=lambda arguments: arguments[0],
)
def test_a_wrong_path_is_named_in_one_line_and_nothing_is_written(cli, tmp_path, arguments):
    (tmp_path / "r.json").write_text(REPORTS)
    result = cli(*arguments, cwd=tmp_path, code=2)
    assert "missing" in result.stderr.splitlines()[-1]
    assert result.stderr.splitlines()[-1].startswith("Error: ")
    assert [path.name for path in tmp_path.iterdir()] == ["r.json"]


def test_recipes_are_listed_with_their_teams_encoders_and_language_models(cli):
    rows = [line.split() for line in cli("list", "recipes").stdout.splitlines()]
    assert ["mpath", "NW-TIA", "CONCH,", "TITAN", "GanjinZero/biobart-base"] in rows


def test_an_id_outside_the_code_page_of_redirected_output_is_escaped(cli, tmp_path):
    result = cli("inspect", "환자.svs", cwd=tmp_path, code=1, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert r"\ud658\uc790.svs" in result.stdout


@pytest.mark.parametrize("arguments", [["train", "r.json", ".", "-o", "model"], ["score", ".", "r.json"]])
def test_swapped_arguments_are_told_their_order(cli, tmp_path, arguments):
    (tmp_path / "r.json").write_text(REPORTS)
    assert " first, then " in cli(*arguments, cwd=tmp_path, code=2).stderr


@pytest.mark.parametrize("module", ["typer", "loky"])
def test_ctrl_c_while_a_library_loads_prints_no_traceback(cli, tmp_path, module):
    # Some libraries turn an interruption into an error of their own.
    (tmp_path / f"{module}.py").write_text(
        "import signal\ntry:\n    signal.raise_signal(signal.SIGINT)\nexcept KeyboardInterrupt:\n    raise ImportError"
    )
    result = cli("inspect", "a.svs", env=os.environ | {"PYTHONPATH": str(tmp_path)}, code=130)
    assert result.stderr.startswith("Stopped.")


def test_ctrl_c_that_lands_in_a_finaliser_still_stops_the_command(cli, tmp_path):
    (tmp_path / "loky.py").write_text(
        "import signal, time, weakref\n"
        "kept = weakref.ref(set(), lambda _: signal.raise_signal(signal.SIGINT))\n"
        "for _ in range(500):\n    time.sleep(0.01)\n"
        "raise SystemExit"
    )
    result = cli("inspect", "a.svs", env=os.environ | {"PYTHONPATH": str(tmp_path)}, code=130)
    assert result.stderr.startswith("Stopped.")


@pytest.mark.parametrize("loaded", ["", "import numpy"], ids=["forked", "spawned"])
def test_ctrl_c_while_a_worker_starts_prints_no_traceback(cli, tmp_path, loaded):
    (tmp_path / "sitecustomize.py").write_text(
        f"import os, signal, sys\n{loaded}\n"
        "os.register_at_fork(after_in_child=lambda: 'numpy' in sys.modules or os.killpg(0, signal.SIGINT))\n"
        "if 'popen_loky' in ' '.join(sys.orig_argv):\n    os.killpg(0, signal.SIGINT)"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path)}
    result = cli("inspect", "a.svs", env=environment, start_new_session=True, code=130)
    assert result.stderr.startswith("Stopped.")
