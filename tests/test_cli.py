"""The command gives what the library gives, and fails in one line."""

import io
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import bayesreg
from bayesreg import fit, priors
from bayesreg.cli.arguments import main

DATA = Path(__file__).parents[1] / "data"


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(DATA, "data")

    def run(command):
        try:
            status = main(shlex.split(command))
        except SystemExit as stop:
            status = stop.code
        return status, *capsys.readouterr()

    return run


def test_as_a_module():
    command = [sys.executable, "-m", "bayesreg", "fit", "y ~ logx1", DATA / "simulated_surgery.csv", "--seed", "1234"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    assert done.stdout == f"{fit('y ~ logx1', DATA / 'simulated_surgery.csv', bayes=dict(seed=1234))}\n"


def test_options_and_priors(run):
    status, out, _ = run(
        "fit 'bwt ~ race + age' data/birthwt.csv --ref race=white --seed 2 --nmc 3000 --alpha 0.1,0.05 --diagnostics "
        "ess,mcse --prior 'age=Normal(-1, sd=5)' --prior 'race[T.black]=Normal(sd=1e3)' "
        "--bayes 'dprior=InverseGamma(shape=2, scale=1e5)' --bayes progress=false"
    )
    block = dict(seed=2, nmc=3000, alpha=[0.1, 0.05], diagnostics=["ess", "mcse"])
    block["coeffprior"] = {"age": priors.Normal(-1, sd=5), "race[T.black]": priors.Normal(sd=1e3)}
    block["dispersionprior"] = priors.InverseGamma(shape=2, scale=1e5)
    assert (status, out) == (0, f"{fit('bwt ~ race + age', 'data/birthwt.csv', ref={'race': 'white'}, bayes=block)}\n")


def test_outputs_feed_summarize_and_prob(run):
    _, report, _ = run(
        "fit 'bwt ~ age' data/birthwt.csv --seed 1 --derive 'decade=10 * age' --outpost post.csv --save fit.bayesreg "
        "--report fit.xlsx"
    )
    result = bayesreg.load("fit.bayesreg")
    assert run("summarize fit.bayesreg")[1] == report and Path("fit.xlsx").exists()
    for name in ("post.csv", "fit.bayesreg"):
        assert run(f"prob {name} 'decade >= 100'")[1].startswith(f"{result.prob('age >= 10'):.4f} ")
    assert f"{result.prob('age > 5'):.4f}" in run("summarize post.csv --prob 'age > 5'")[1].splitlines()[-1]
    result.to_coda("coda")
    assert run("summarize coda.ind coda1.out")[1] == run("summarize post.csv")[1]


def test_by_groups(run):
    status, out, _ = run("fit 'bwt ~ age' data/birthwt.csv --by race --seed 1 --prob 'age > 0'")
    results = fit("bwt ~ age", "data/birthwt.csv", by="race", bayes=dict(seed=1))
    assert status == 0 and out.startswith(str(results))
    assert f"{results['white'].prob('age > 0'):.4f}" in out.splitlines()[-1]


def test_chains_that_have_not_converged_have_their_own_status(run):
    status, out, _ = run("fit 'low ~ age' data/birthwt.csv --family binomial --seed 1 --nmc 50")
    assert status == 3 and "NOT CONVERGED" in out


def test_groups_print_the_tables_asked_for_and_their_draws_can_be_read(run):
    _, out, _ = run("fit 'bwt ~ age' data/birthwt.csv --by race --seed 1 --statistics cov --outpost post.csv")
    results = fit("bwt ~ age", "data/birthwt.csv", by="race", bayes=dict(seed=1))
    assert f"{results['white'].outpost['age'].var():.4f}" in out
    status, out, _ = run("summarize post.csv --derive 'decade=10 * age'")
    assert status == 0 and f"{10 * results['white'].outpost['age'].mean():.4f}" in out
    assert f"{results['white'].prob('age > 0'):.4f}" in run("prob post.csv 'age > 0'")[1].splitlines()[-1]


@pytest.mark.parametrize("mistake", ["--prob 'agee > 0'", "--derive 'decade=10 * agee'"])
def test_a_mistake_after_the_fit_does_not_lose_it(mistake, run):
    status, out, error = run(f"fit 'bwt ~ age' data/birthwt.csv --seed 1 {mistake} --save fit.bayesreg")
    assert status == 1 and "agee" in error and out == f"{bayesreg.load('fit.bayesreg')}\n"


def test_prob_prints_the_notes_of_a_saved_fit(run):
    run("fit 'bwt ~ age + I(2 * age)' data/birthwt.csv --seed 1 --save fit.bayesreg")
    status, out, error = run("prob fit.bayesreg 'age > 0'")
    assert (status, error) == (0, "") and bayesreg.load("fit.bayesreg").notes[0] in " ".join(out.split())


def test_an_infinite_estimate_has_the_status_of_no_convergence(run):
    separated = "fit 'low ~ bwt' data/birthwt.csv --family binomial --ml"
    for command in (f"{separated} --save fit.bayesreg", "summarize fit.bayesreg", f"{separated} --by smoke"):
        assert run(command)[0] == 3
    assert run(separated.replace("~ bwt", "~ age"))[0] == 0


def test_standard_input_with_tabs(run, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"y\tx\n1\t0\n2\t1\n6\t2\n")))
    status, out, _ = run(r"fit 'y ~ x' - --ml --sep '\t'")
    assert status == 0 and "2.5000" in out


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_output_that_is_full_or_closed(run, monkeypatch):
    with open("/dev/full", "w") as full:
        for output, message in ((full, "No space"), (None, "closed")):
            with monkeypatch.context() as patch:
                patch.setattr(sys, "stdout", output)
                status, _, error = run("fit 'bwt ~ age' data/birthwt.csv --ml")
            assert status == 1 and message in error and error.count("\n") == 1


@pytest.mark.parametrize(
    "command, message",
    [
        ("fit 'bwt ~ age' data/birthwt.csv --prior 'Normal(sd=1, sd=2)'", "sd is given twice"),
        ("fit 'bwt ~ age' data/birthwt.csv --bayes 'initial={age: 1, age: 2}'", "age is given twice"),
        ("fit 'bwt ~ age' data/birthwt.csv --weight lwt --weight age", "--weight is given twice"),
        ("fit 'bwt ~ nope' data/birthwt.csv", "nope"),
        ("fit 'bwt ~ age' absent.csv", "no such file"),
        ("fit 'bwt ~ age' data/birthwt.csv --seed x", "--seed"),
        ("fit 'bwt ~ age' data/birthwt.csv --bayes nmcc=5", "Did you mean 'nmc'"),
        ("fit 'bwt ~ age' data/birthwt.csv --bayes seed=1 --seed 2", "seed is given twice"),
        ("fit 'bwt ~ age' data/birthwt.csv --ml --prior jeffreys", "--ml"),
        ("fit 'bwt ~ age' data/birthwt.csv --prior 'Normal(0, 1)'", "Normal(0, 1)"),
        ("fit 'bwt ~ age' data/birthwt.csv --prior 'age=open(\"mark\", \"w\")'", "Unknown prior 'open'"),
        ("fit 'bwt ~ age' data/birthwt.csv --family 'Cox().model(1)'", "only numbers, names"),
        ("fit 'bwt ~ nope' data/birthwt.csv --report absent/report.html", "Cannot write"),
        ("fit 'bwt ~ age' data/birthwt.csv --outpost data/birthwt.csv", "it is the input"),
        ("fit 'bwt ~ np.log(ptl)' data/birthwt.csv", "rows 1, 2, 3"),
        ("summarize data/birthwt.csv", "race"),
        ("", "command"),
    ],
)
def test_errors_are_one_line(command, message, run):
    status, out, error = run(command)
    assert status in (1, 2) and not out and error.count("\n") == 1 and message in error
