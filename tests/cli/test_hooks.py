"""The pre-commit hooks, run by pre-commit itself, and the workflow's commands."""

import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import yaml
from support.cli import run

ROOT = Path(__file__).parents[2]
GOOD = "nnspec: 1\nname: net\ninputs: {x: [8]}\nnodes: {a: {op: Linear, out_features: 4}}\n"


def git(folder, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    return subprocess.run(
        ["git", *identity, *arguments], cwd=folder, check=True, capture_output=True, text=True
    ).stdout


@pytest.fixture
def pre_commit(write, tmp_path):
    # pre-commit installs the hooks' repository. This one's command is the nnspec under test,
    # which needs no network. .ci/test-wheel tests the environment that pre-commit builds.
    write(
        (ROOT / ".pre-commit-hooks.yaml")
        .read_text("utf-8")
        .replace("language: python", "language: system"),
        "hooks/.pre-commit-hooks.yaml",
    )
    for step in (["init"], ["add", "."], ["commit", "-m", "Hooks"]):
        git(tmp_path / "hooks", *step)
    hooks = [{"id": "nnspec-check"}, {"id": "nnspec-generate"}]
    revision = git(tmp_path / "hooks", "rev-parse", "HEAD").strip()
    config = {"repos": [{"repo": str(tmp_path / "hooks"), "rev": revision, "hooks": hooks}]}
    write(yaml.dump(config), "project/.pre-commit-config.yaml")
    git(tmp_path / "project", "init")
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"

    def run_hook(hook):
        git(tmp_path / "project", "add", ".")
        return subprocess.run(
            [sys.executable, "-m", "pre_commit", "run", hook],
            cwd=tmp_path / "project",
            env=os.environ | {"PATH": path, "PRE_COMMIT_HOME": str(tmp_path / "cache")},
            capture_output=True,
            encoding="utf-8",
            check=False,
        )

    return run_hook


def test_the_check_hook_stops_a_wrong_spec(write, pre_commit):
    write(GOOD, "project/specs/net.yaml")
    assert "Passed" in pre_commit("nnspec-check").stdout
    write(GOOD.replace("Linear", "Linar"), "project/specs/net.yaml")
    done = pre_commit("nnspec-check")
    assert done.returncode == 1 and "specs/net.yaml:4:17: error" in done.stdout


def test_the_generate_hook_stops_stale_files(write, tmp_path, pre_commit):
    write(GOOD, "project/specs/net.yaml")
    assert pre_commit("nnspec-generate").returncode == 1
    run("generate", cwd=tmp_path / "project")
    assert "Passed" in pre_commit("nnspec-generate").stdout


def test_the_workflows_commands_pass_on_a_good_project(write, tmp_path):
    write(GOOD, "specs/net.yaml")
    run("generate", cwd=tmp_path)
    jobs = yaml.safe_load((ROOT / "examples/github-workflow.yml").read_bytes())["jobs"]
    steps = [step for job in jobs.values() for step in job["steps"]]
    commands = [
        shlex.split(step["run"]) for step in steps if step.get("run", "").startswith("nnspec")
    ]
    assert [command[1] for command in commands] == ["check", "generate", "verify"]
    for command in commands:
        run(*command[1:], cwd=tmp_path)
