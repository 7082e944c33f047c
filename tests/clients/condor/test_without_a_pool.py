import json
import os
import subprocess
import sys

import pytest

from roost.classad import Expr, format_ad
from roost.cli.shims import shims_command
from roost.condor.flags import CommandLine
from roost.condor.main import COMMANDS, main
from roost.condor.printers import FORMS, printer_for
from roost.formats import eventlog
from roost.wire.errors import RefusedError

ADS = [
    {"ClusterId": 7, "ProcId": 0, "Owner": "ana", "N": 3, "R": 2.5, "Twice": Expr("n * 2"), "Ok": True},
    {"ClusterId": 7, "ProcId": 11, "Owner": 'b "c"', "N": 1, "L": Expr('{ 1,"x",undefined }')},
]


@pytest.fixture
def condor(monkeypatch, capsys, tmp_path):
    """Runs a command in this process, and gives its exit code, stdout and stderr."""
    monkeypatch.setenv("ROOST_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        try:
            code = main(name)
        except SystemExit as leaving:
            code = leaving.code
        return code, *capsys.readouterr()

    return run


def printed(capsys, *arguments, pages=(ADS,)):
    printer = printer_for(CommandLine("condor_q", FORMS, list(arguments)))
    for page in pages:
        printer.add(page)
    printer.close()
    return capsys.readouterr().out


@pytest.mark.parametrize(
    ("arguments", "text"),
    [
        (["-af", "owner", "R", "Twice", "Ok"], 'ana 2.5 6 true\nb "c" undefined undefined undefined\n'),
        (["-af:j", "N + 1"], "7.0 4\n7.11 2\n"),
        (["-af:r", "Twice", "Owner"], 'n * 2 "ana"\nundefined "b \\"c\\""\n'),
        (["-af:V", "Owner", "Twice"], '"ana" 6\n"b \\"c\\"" undefined\n'),
        (["-af:,", "N", "ProcId"], "3, 0\n1, 11\n"),
        (["-af:t", "N", "ProcId"], "3\t0\n1\t11\n"),
        (["-af:lng", "N", "R"], "\nN = 3\nR = 2.5\n\nN = 1\nR = undefined\n"),
        (["-af:jl", "N"], "ID = 7.0 N = 3\nID = 7.11 N = 1\n"),
        (["-af:h", "ProcId", "N"], "ProcId N\n0      3\n11     1\n"),
        (["-af:T", "N * 3601"], "  0+03:00:03\n  0+01:00:01\n"),
        (["--autoformat", "L"], 'undefined\n{ 1,"x",undefined }\n'),
        (["-format", "%s, ", "N", "-format", "%s", "R", "-format", r"\n", "True"], "3, 2.5\n1, \n"),
        (["-f", "%03d%%", "R", "-f", "%d", "Owner", "-f", "%6.2f|", "N"], "002%  3.00|     1.00|"),
        (["-format", r"%-5v|\n", "Owner"], 'ana  |\nb "c"|\n'),
        (["-l", "-attributes", "Twice,N"], "N = 3\nTwice = n * 2\n\nN = 1\n\n"),
        (["-f", "%-3d|", "Twice", "-f", "%x;", "N - 2"], "6  |1;   ffffffff;"),
        (["-af", "N", "-attributes", "R"], "3\n1\n"),
        (["-long", "-af", "N"], "ClusterId = 7\nN = 3\nProcId = 0\n\nClusterId = 7\nN = 1\nProcId = 11\n\n"),
        (["-long:json", "-at", "N"], '[\n{\n  "N": 3\n}\n,\n{\n  "N": 1\n}\n]\n'),
        (["-jsonl", "-at", "Twice L"], '{"Twice": "\\/Expr(n * 2)\\/"}\n{"L": [1, "x", null]}\n'),
    ],
)
def test_listings_take_htcondors_forms(capsys, arguments, text):
    assert printed(capsys, *arguments) == text


def test_json_is_one_array_over_pages_and_nothing_for_no_ads(capsys):
    assert [ad["ProcId"] for ad in json.loads(printed(capsys, "-json", pages=([], ADS, [], ADS)))] == [
        0,
        11,
    ] * 2
    assert printed(capsys, "-json", pages=([],)) == ""


def test_long_ads_that_are_nearly_alike_keep_their_own_values(capsys):
    page = [{"b": 1, "A": "x"}, {"A": "x", "b": True}, {"b": 1.0, "A": "x"}, {"b": 1.0}]
    assert printed(capsys, "-long", pages=[page]) == "".join(f"{format_ad(ad)}\n" for ad in page)


def test_a_terminal_gets_no_control_characters(capsys, monkeypatch):
    page = [{"Owner": "\x1b[2J"}]
    assert printed(capsys, "-af", "Owner", pages=[page]) == "\x1b[2J\n"
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert printed(capsys, "-af", "Owner", pages=[page]) == "\\x1b[2J\n"


@pytest.mark.parametrize("name", COMMANDS)
def test_every_command_has_help_and_refuses_an_unknown_flag(condor, name):
    code, out, _ = condor(name, "-help")
    assert code == 0 and out.startswith(f"Usage: condor_{name}")
    code, out, err = condor(name, "-zebra")
    assert (code, out) == (1, "") and "'-zebra' is not supported" in err


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("q -d", "not supported"),
        ("q -long:x", "not supported"),
        ("q -af", "requires EXPR"),
        ("q -af:z N", "no modifier 'z'"),
        ("q -af N+", "not an attribute or an expression"),
        ("q -format %s%s N", "one conversion"),
        ("q -format %n N", "one conversion"),
        ("q -attributes N", "goes with -long"),
        ("q -limit x", "whole number"),
        ("q -run -hold", "cannot be used with"),
        ("q -name elsewhere.example", "not this host"),
        ("q 1.2.3", "not a job id"),
        ("q", "no pool is running"),
        ("rm", "did not specify any jobs"),
        ("rm -all 3", "can't mix"),
        ("rm -constraint true)||(true", "Parse error"),
        ("submit -spool x.sub", "not supported"),
        ("submit absent.sub", "absent.sub"),
        ("qedit 1 N", "illegal value"),
        ("prio 1", "one priority"),
        ("drain -cancel -fast node1", "cannot use -fast"),
        ("on elsewhere.example", "not on this host"),
        ("config_val NO_SUCH", "Not defined: NO_SUCH"),
    ],
)
def test_a_mistake_is_named(condor, arguments, cause):
    code, _, err = condor(*arguments.split())
    assert code == 1 and cause in err


def test_settings_are_shown_expanded_raw_and_evaluated(condor, tmp_path):
    (tmp_path / "home").mkdir()
    (tmp_path / "home" / "roost.conf").write_text("A = 2\nB = $(A) * 3\nSTARTD.A = 5\n")
    assert condor("config_val", "a", "B") == (0, "2\n2 * 3\n", "")
    assert condor("config_val", "-raw", "B")[1] == "$(A) * 3\n"
    assert condor("config_val", "-startd", "-eval", "B")[1] == "15\n"
    assert condor("config_val", "-dump", "^b$")[1] == "B = 2 * 3\n"
    assert "roost.conf, line 2\n # raw: B = $(A) * 3" in condor("config_val", "-v", "B")[1]


def test_a_dry_run_reads_a_file_as_windows_saves_it(condor, tmp_path):
    (tmp_path / "a.sub").write_bytes(b"\xef\xbb\xbfExecutable = /bin/echo\r\narguments = $(x) $(Item)\r\n")
    code, out, _ = condor(
        "submit", "a.sub", "x=1", "-batch-name", "$(b)", "-dry-run", "-", "-queue", "in", "p", "q"
    )
    assert code == 0 and out.endswith("2 job(s) dry-run to cluster 1.\n")
    assert '"1 q"' in out and 'JobBatchName = "$(b)"' in out
    assert "-maxjobs allows 1" in condor("submit", "a.sub", "-maxjobs", 1, "-queue", 2)[2]
    assert not (tmp_path / "home").exists()


def test_waiting_counts_the_jobs_of_a_log(condor, tmp_path):
    events = [eventlog.Submitted(3, proc, 0, "<h>") for proc in range(2)] + [eventlog.Aborted(3, 1, 0)]
    (tmp_path / "log").write_text("".join(map(eventlog.format_event, events)))
    assert condor("wait", "log", "3.1") == (0, "All jobs done.\n", "")
    assert condor("wait", "-num", 1, "log")[0] == 0
    assert condor("wait", "-wait", 0, "log") == condor("wait", "-allevents", "log", "3.1") == (0, "", "")
    assert condor("wait", "-wait", 1, "-status", "log", 3) == (
        1,
        "3.0.0 submitted\n3.1.0 submitted\n3.1.0 aborted\nTime expired.\n",
        "",
    )


def test_shims_replace_only_their_own_files(tmp_path):
    assert shims_command([str(tmp_path)]) == shims_command([str(tmp_path)]) == 0
    assert sorted(os.listdir(tmp_path)) == sorted(f"condor_{name}" for name in COMMANDS)
    (real := tmp_path / "real").mkdir()
    (real / "condor_wait").write_bytes(b"\x7fELF")
    with pytest.raises(RefusedError, match="condor_wait exists"):
        shims_command([str(real)])
    assert os.listdir(real) == ["condor_wait"]


def test_shims_work_from_a_python_whose_path_has_spaces(tmp_path, monkeypatch):
    (tmp_path / "my env").symlink_to(sys.prefix)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "my env" / "bin" / "python"))
    shims_command([str(tmp_path / "bin")])
    assert subprocess.check_output([tmp_path / "bin" / "condor_version"]).startswith(b"$CondorVersion: 25.")
