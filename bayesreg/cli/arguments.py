"""The `bayesreg` command: its arguments and its errors. The work is in `commands`, imported once they are parsed."""

import argparse
import contextlib
import os
import sys
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NoReturn

from bayesreg.errors import ModelError, ModelWarning
from bayesreg.runtime.version import __version__
lazy from bayesreg.cli import commands

type _Adder = Callable[..., argparse.Action]

_EXAMPLES = """examples:
  bayesreg fit "y ~ logx1" surgery.csv --seed 1234
  bayesreg fit "r/n ~ dose" beetles.xlsx --family binomial --prior "dose=Normal(0, sd=1)" --prob "dose > 0"
  bayesreg fit "Surv(time, status) ~ trt" trial.sas7bdat --family "Cox(ties='efron')" --report trial.html
  bayesreg summarize draws.csv --diagnostics all
  bayesreg prob draws.csv "logx1 > 0"

exit status: 0 done; 1 bad input; 2 bad arguments; 3 done, but not converged, or an ML estimate is infinite"""


class _Once(argparse.Action):
    """Store an option's value. By default argparse would let a second one replace it silently."""

    def __call__(self, parser: argparse.ArgumentParser, given: argparse.Namespace, value: object, *_: object) -> None:  # type: ignore[override]
        if self.option_strings and vars(given)[self.dest] is not None:
            parser.error(f"{self.option_strings[0]} is given twice")
        setattr(given, self.dest, value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        layout = argparse.RawDescriptionHelpFormatter
        super().__init__(**settings, epilog=_EXAMPLES, formatter_class=layout, allow_abbrev=False)
        self.register("action", None, _Once)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"bayesreg: error: {message}. See '{self.prog} --help'.\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="bayesreg", description="Bayesian regression, with the tables of SAS's BAYES statement.")
    parser.add_argument("--version", action="version", version=f"bayesreg {__version__}")
    parser.set_defaults(chains=())
    commands = parser.add_subparsers(dest="command", required=True)

    def command(name: str, purpose: str) -> argparse.ArgumentParser:
        return commands.add_parser(name, help=purpose, description=f"{purpose[0].upper()}{purpose[1:]}.")

    fit = command("fit", "fit a model to a data file and print the report")
    fit.add_argument("formula", help='such as "y ~ x + g", "r/n ~ dose" or "Surv(time, event) ~ arm"')
    fit.add_argument("file", help="a CSV, TSV, Excel, Parquet, SAS, Stata or SPSS file, or - for standard input")
    _model_arguments(fit.add_argument_group("model").add_argument)
    _sampling_arguments(fit.add_argument_group("priors and sampling").add_argument)
    summarize = command("summarize", "print the posterior tables of a file of draws, or a saved fit's report")
    prob = command("prob", "print the posterior probability of a condition")
    for reader in (summarize, prob):
        reader.add_argument("file", metavar="draws", help="a table with a column per parameter, or a fit from --save")
    prob.add_argument("condition", help='such as "x > 0"; an odd name goes in `backticks`')
    summarize.add_argument("chains", nargs="*", help="CODA chain files, if the first file is their index")
    for reporter in (fit, summarize):
        _report_arguments(reporter.add_argument_group("report").add_argument)
    for reader in (fit, summarize, prob):
        _reading_arguments(reader.add_argument_group("reading the file").add_argument)
    return parser


def _model_arguments(add: _Adder) -> None:
    add("--family", help="normal (the default), binomial, poisson, negbin, gamma, cox, weibull, ... "
        "or one with options, such as \"Cox(ties='efron')\"")  # fmt: skip
    add("--link", help="identity, log, logit, probit, cloglog, inverse, inverse_squared or sqrt")
    add("--event", metavar="LEVEL", help="the modelled level of a binary response that is not 0/1")
    add("--ref", action="append", help="first (the default), last (as in SAS), or COLUMN=LEVEL; may be repeated")
    add("--weight", metavar="COLUMN", help="divides a row's dispersion")
    add("--freq", metavar="COLUMN", help="repeats a row")
    add("--se", metavar="COLUMN", help="known standard errors of a normal response")
    add("--by", action="append", metavar="COLUMN", help="fit each group of rows apart; may be repeated")
    add("--ml", action="store_true", help="maximum likelihood only, with no posterior")


def _sampling_arguments(add: _Adder) -> None:
    add("--prior", action="append", metavar="[NAME=]PRIOR", help='for all coefficients, such as jeffreys or '
        '"Normal(0, sd=10)", or for one coefficient or term: "x=Normal(0, sd=1)"; may be repeated')  # fmt: skip
    add("--seed", type=int, metavar="N", help="default: drawn, and printed")
    add("--nbi", type=int, metavar="N", help="burn-in iterations per chain (default: 2000)")
    add("--nmc", type=int, metavar="N", help="iterations per chain after the burn-in (default: 10000)")
    add("--thin", type=int, metavar="N", help="keep every Nth draw (default: 1)")
    add("--nchain", type=int, metavar="N", help="chains (default: 1)")
    add("--sampling", metavar="NAME", help="conjugate, gamerman, ars, im, rwm or hmc (default: chosen for the model)")
    add("--bayes", action="append", metavar="KEY=VALUE", help="any other option of the bayes block, such as "
        '"scaleprior=HalfNormal(sd=5)"; may be repeated')  # fmt: skip


def _report_arguments(add: _Adder) -> None:
    add("--diagnostics", metavar="NAMES", help="all, none, or a list such as ess,mcse,gelman")
    add("--statistics", metavar="NAMES", help="all, none, or a list such as summary,interval,cov")
    add("--alpha", metavar="LEVELS", help="one minus the probability of the intervals (default: 0.05)")
    add("--percent", metavar="POINTS", help="percentiles (default: 25,50,75)")
    add(
        "--derive",
        action="append",
        metavar="NAME=EXPR",
        help='a further parameter, such as "HR=exp(trt)"; may be repeated',
    )
    add("--prob", action="append", metavar="EXPR", help='a probability to report, such as "x > 0"; may be repeated')
    add("--outpost", metavar="FILE", help="write the draws to a .csv or .parquet file")
    add("--report", metavar="FILE", action="append", help="write the report to an .html or .xlsx file; may be repeated")
    add("--save", metavar="FILE", help="save the result, for bayesreg.load, summarize and prob")


def _reading_arguments(add: _Adder) -> None:
    add("--sep", metavar="CHAR", help="a character, or tab (default: comma, semicolon, tab or |, as found)")
    add("--decimal", metavar="CHAR", help="the decimal mark, '.' or ','")
    add("--encoding", metavar="NAME", help="such as cp1252 or utf-16 (default: UTF-8)")
    add("--sheet", metavar="NAME", help="the sheet of a workbook that has several")
    add("--header", type=int, metavar="LINE", help="the line with the column names, counting from 1")
    add("--footer", type=int, metavar="LINES", help="how many lines at the end are not data")
    add("--missing", action="append", metavar="TEXT", help="a text that means a missing value; may be repeated")


def main(arguments: Sequence[str] | None = None) -> int:
    """Run the command, and return its exit status."""
    try:
        try:
            return _run(_parser().parse_args(arguments))
        finally:
            if sys.stdout:
                sys.stdout.flush()
    except ModelError as error:
        _complain("error", error)
    except MemoryError:
        _complain("error", "There is not enough memory. Lower --nmc, raise --thin, or fit a smaller model.")
    except BrokenPipeError:
        _discard_output()
        return 141
    except OSError as error:
        if error.filename is None:
            _discard_output()
        _complain("error", f"Cannot use {error.filename or 'standard input or output'}: {error.strerror or error}.")
    except KeyboardInterrupt:
        return 130
    return 1


def _run(given: argparse.Namespace) -> int:
    if sys.stdout is None:
        raise ModelError("Standard output is closed, so there is nowhere to print. Send it to a file instead.")
    with _held_warnings() as doubts:
        outcome = {"fit": commands.fit, "summarize": commands.summarize, "prob": commands.prob}[given.command](given)
    encoding = sys.stdout.encoding or "utf-8"
    print(outcome.text.encode(encoding, "backslashreplace").decode(encoding), flush=True)
    for doubt in dict.fromkeys(doubts):
        if doubt not in outcome.notes:
            _complain("warning", doubt)
    for error in outcome.errors:
        _complain("error", error)
    if outcome.errors:
        return 1
    return 0 if outcome.sound else 3


@contextlib.contextmanager
def _held_warnings() -> Iterator[list[str]]:
    """Most are notes in the report too, and need not be shown twice."""
    held: list[str] = []

    def hold(message: Warning | str, *where: object, **how: object) -> None:
        held.append(str(message))

    warnings.simplefilter("always", ModelWarning)
    show, warnings.showwarning = warnings.showwarning, hold
    try:
        yield held
    finally:
        warnings.showwarning = show


def _complain(kind: str, message: object) -> None:
    if sys.stderr:
        with contextlib.suppress(OSError):
            print(f"bayesreg: {kind}:", *str(message).split(), file=sys.stderr, flush=True)


def _discard_output() -> None:
    """Or Python tries again to write what is left as it exits, and complains."""
    with contextlib.suppress(OSError), open(os.devnull, "w") as nowhere:
        os.dup2(nowhere.fileno(), sys.stdout.fileno())
