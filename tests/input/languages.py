"""Every parser, as a function of one text that returns or refuses, and checks what must hold of the result.

The property tests and tools/fuzz.py both drive these. Each comes with samples to start from.
"""

import io
import re
from collections.abc import Callable
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch
from xml.etree import ElementTree

import msgspec

from roost import classad
from roost.formats import arguments, dag, eventlog, late
from roost.formats.config import load_config
from roost.formats.config.usermaps import read_user_maps
from roost.formats.endpoints import Endpoint
from roost.formats.errors import FormatError
from roost.formats.macros import CONFIG, Macros, Reader, expand, literal
from roost.formats.settings.machine import read_machine_settings
from roost.formats.settings.matching import read_match_settings
from roost.formats.settings.queue import read_queue_settings
from roost.formats.submit import SubmitContext, read_submit
from roost.formats.transform import apply_transforms, read_transforms
from roost.wire.errors import RefusedError
from roost.wire.logins import Trust
from roost.wire.membership import Token
from tests.input.expressions import MY, TARGET

_MY, _TARGET = classad.parse_ad(MY), classad.parse_ad(TARGET)
_LEAVES_THE_FOLDER = re.compile(r"(?<!\w)/|\.\.")


class Language(NamedTuple):
    check: Callable[[str], None]
    samples: list[str]
    names_files: bool

    def read(self, text):
        """Whether it was accepted. Call it within `confined`."""
        if self.names_files and _LEAVES_THE_FOLDER.search(text):
            return False
        try:
            self.check(text)
        except (FormatError, classad.ParseError, RefusedError) as refusal:
            assert str(refusal)
            return False
        return True


LANGUAGES = {}


def language(*samples, names_files=False):
    def register(check):
        LANGUAGES[check.__name__] = Language(check, list(samples), names_files)

    return register


@contextmanager
def confined():
    """In the current folder, with no command run and nothing on standard input."""
    Path("run").write_text("#!/bin/sh\n")
    Path("job.sub").write_text("executable = run\nqueue\n")
    Path("inner.dag").write_text("JOB X job.sub\nJOB Y job.sub\nPARENT X CHILD Y\n")
    Path("part").write_text("Z = 1\n")
    with patch("subprocess.Popen", side_effect=OSError("no commands")), patch("sys.stdin", io.StringIO()):
        yield


def _saved(name, text):
    Path(name).write_bytes(text.encode())
    return Path(name)


def _crosses_the_bus(value, kind):
    msgspec.msgpack.decode(msgspec.msgpack.encode(value), type=kind)


@language(
    "I > 1 && (S =?= \"a\\n\\101\" || !B) ? {1, 2.5e3}[0] : [a = -1; b = a].b ?: 'odd' /* c */ // d",
    'strcat(substr(S, 1, -1), join(",", split(T, "@")), string(N), unparse(E), eval("I + 1"), unresolved(U))',
    'formatTime(absTime("2024-02-29T12:00:00+01:00") + relTime("1+02:03:04"), "%Y %j") + interval(70)',
    "splitTime(relTime(-1.5)).Seconds + getYear(absTime(1e9, 3600)) + quantize(R, {1, 4}) % pow(2, 3) >>> 1",
    'countMatches(I > 1, {N, TARGET}) + stringListSum("1,0x2p1") + real("inf") + versioncmp("1.02", "1.2")',
    'size(argsToList("a \'b c\'")) + int(mergeEnvironment(envV1ToV2("a=1;b=2"), "c=3")) + avg({1, 2.0})',
)
def expression(text):
    for old_escapes in (False, True):
        parsed = classad.parse(text, old_escapes=old_escapes)
        printed = classad.unparse(parsed)
        assert classad.unparse(classad.parse(printed)) == printed
        assert "\n" not in classad.long_form(parsed)
        expr = classad.Expr(printed)
        classad.references(expr), classad.conjuncts(expr), classad.comparison(expr)
        classad.unparse(classad.evaluate(expr, _MY, _TARGET, now=1e9)).encode()


@language(
    r"^(?i)(?<n>a|[[:alpha:]\d-]{2,3})+?(?=b)\1\b.*$", r"(?x) a #c" + "\n" + r"(?:\p{L}|\x41)(?(1)a|b)(?R)?"
)
def pattern(text):
    ad = classad.ClassAd({"P": text})
    assert isinstance(classad.evaluate('replaceAll(P, "abc é aab", "<\\\\0>")', ad), str | classad.Special)


@language("A=1 'B=x y' C='it''s' D=''")
def argv(text):
    assert arguments.split_arguments(arguments.join_arguments(text.split("a"))) == text.split("a")
    words = arguments.split_arguments(text)
    assert arguments.split_arguments(arguments.join_arguments(words)) == words
    variables = arguments.split_environment(text)
    assert arguments.split_environment(arguments.join_environment(variables)) == variables


@language('x.$$(T) $$(None:default) $$([I + size("]")]) $$(DOLLARDOLLAR)( $$([L[0]])')
def late_substitution(text):
    assert late.expand_late(late.escape_late(text), _MY, _TARGET) == text
    late.expand_late(text, _MY, _TARGET)


@language(
    "A = 1\nB = $(A) $(C:2) \\\n $(B)\nA += 2\nif defined A\n C = $INT(3, %03d)\n"
    "elif version > 8.1\nelse\nendif",
    "L = a,b\nF = d/e.f\nX = $CHOICE(1, L)$Fpnq(F)$SUBSTR(F, 1, -1)$REAL(2.5, %.1f)$RANDOM_INTEGER(1, 9, 2)",
    "T @=end\n one\n@end\ninclude : part\nwarning : w\nY = $ENV(H:x)$EVAL(1.5 + 1)$STRING(T, %5s)$(A$(Z))",
    names_files=True,
)
def macros(text):
    table = Macros()
    assert expand(literal(text), table) == text
    list(Reader(table, CONFIG).read(text, "text"))
    for definition in list(table.definitions())[:50]:
        expand(f"$({definition.name})", table)


@language(
    "NUM_CPUS = 4\nMEMORY = 1024 * 8\nSLOT_TYPE_1 = cpus=2, memory=50%\nNUM_SLOTS_TYPE_1 = 2\nSTART = I > 1",
    "use POLICY : Desktop\nuse FEATURE : PartitionableSlot(1)\nMACHINE_RESOURCE_Fpga = 2\nRESERVED_DISK = 1",
    "GROUP_NAMES = a, a.b\nGROUP_QUOTA_a = 2\nGROUP_QUOTA_DYNAMIC_a.b = 0.5\nX_LIMIT = 2\nPREEMPT_BY = rank",
    "SYSTEM_PERIODIC_HOLD = true\nMAX_JOBS_PER_OWNER = 9\nSUBMIT_REQUIREMENT_NAMES = a\n"
    "SUBMIT_REQUIREMENT_a = 1",
    "LOCAL_CONFIG_FILE = part\nLOCAL_CONFIG_DIR = none\nLOCAL_CONFIG_DIR_EXCLUDE_REGEXP = ^a{2}$",
    names_files=True,
)
def configuration(text):
    config = load_config(_saved("roost.conf", text), environ={})
    for read in (read_machine_settings, read_match_settings, read_queue_settings):
        with suppress(FormatError):
            msgspec.msgpack.encode(read(config))
    read_queue_settings(config)


@language(
    "REQUIREMENTS A > 0\nm = $(MY.A)\nSET B $(m) + 1\nif $(m) > 1\n EVALSET C A * 2\nelse\n"
    " DEFAULT D 1\nendif",
    'COPY /^(A)$/ Old\\1\nRENAME S T\nDELETE OldA\nEVALMACRO x strcat(T, ProcId)\nSET E "$(x)"',
    "[ Requirements = TARGET.A > 0; k = 2; set_B = 1; eval_set_C = k * "
    'TARGET.A; copy_A = "Z"; delete_S = 1 ]',
)
def transform(text):
    config = load_config(None, overrides={"JOB_TRANSFORM_NAMES": "t", "JOB_TRANSFORM_t": text}, environ={})
    table = classad.AdTable(2, {"S": "s"}, {"A": [1, 2]})
    _crosses_the_bus(apply_transforms(read_transforms(config), table, cluster=1, now=1e9), classad.AdTable)


@language('# users\n* ana a,b\n* "b en" "c d"\n* /^a(.*)$/i g\\1\nssl x y')
def user_map(text):
    if "@include" not in text:
        settings = {"SCHEDD_CLASSAD_USER_MAP_NAMES": "m", "CLASSAD_USER_MAPFILE_m": str(_saved("map", text))}
        maps = read_user_maps(load_config(None, overrides=settings, environ={}))
        classad.evaluate('userMap("m", "al", "g")', maps=maps)


def _submit(text):
    context = SubmitContext(Path.cwd(), {"H": "x"}, "ana", 10**9, load_config(None, environ={}), True)
    # Many jobs take long, and do nothing that a few do not.
    if not re.search(r"\d{4}|[*<]|\de", text.lower().partition("queue")[2]):
        _crosses_the_bus(
            read_submit(f"executable = run\n{text}", "s", context).jobs(1).table, classad.AdTable
        )


@language(
    'arguments = "a \'b c\' $(x)"\nenvironment = A=1;B=2\nrequest_memory = 1.5 GB\n+A = "$(y)"\n'
    "queue 2 x, y from [0:2] (\n1, a\n2 b\n)",
    "request_gpus = 1\ngpus_minimum_memory = 2G\ngpus_minimum_runtime = 12.1\n"
    "requirements = Memory > 1\nrank = 1\n"
    "priority = 5\nmax_retries = 3\nretry_until = 2\nsuccess_exit_code = 1\nqueue x in (a b)",
    'transfer_input_files = part, a.b\ntransfer_output_remaps = "a = b; c = d"\nshould_transfer_files = YES\n'
    "max_transfer_input_mb = 1\nlog = l\ngetenv = H*\nnotification = never\nkill_sig = 15\n"
    "queue matching files p?rt",
    "universe = parallel\nmachine_count = 2\nconcurrency_limits = a:2\naccounting_group = g\n"
    "hold = true\nqueue",
    "cron_minute = 1-5\ndeferral_window = 9\nallowed_job_duration = 60\n"
    "job_lease_duration = 30\nmax_idle = 2\n"
    "retry_request_memory = 2G, 4G\nperiodic_hold = 1\ncontainer_image = i.sif\nimage_size = 1\nqueue",
    names_files=True,
)
def submit_file(text):
    _submit(text)


@language('a,b\n1,"x, ""y"""\n,\n', "a,b\n1 \\\n 2;\t3\r\n")
def item_table(text):
    _saved("items", text)
    _submit("batch_name = $(a)$(b)\nqueue a, b from items\nqueue from table items")


def _dag(text):
    return dag.read_dag([_saved("w.dag", text).name], Path.cwd(), environ={})[0]


_DIAMOND = "JOB A job.sub\nJOB B job.sub NOOP\nPARENT A CHILD B\nRETRY B 3 UNLESS-EXIT 2\n"


@language(
    _DIAMOND
    + 'VARS A x="1 \\"" y="$(JOB)"\nSCRIPT DEFER 4 9 POST A run $RETURN $JOB\nPRIORITY A 5\nPRE_SKIP A 1',
    "SPLICE S inner.dag\nSUBDAG EXTERNAL U inner.dag\nFINAL F job.sub\nSERVICE V job.sub\nPARENT S CHILD U\n"
    "CATEGORY U c\nMAXJOBS c 2\nABORT-DAG-ON U 3 RETURN 1\nINCLUDE inner.dag\nDONE X",
    "SUBMIT-DESCRIPTION d {\n executable = run\n}\nJOB A d\nJOB B {\n executable = run\n}\nDOT a.dot UPDATE\n"
    "NODE_STATUS_FILE s 30\nSET_JOB_ATTR K = 1\nENV SET a=1;b=2\nSAVE_POINT_FILE A\nRETRY ALL_NODES 1",
    names_files=True,
)
def dag_file(text):
    read = _dag(text)
    _crosses_the_bus(read, dag.Dag)
    assert not dag.Graph(read).find_cycle()


@language("# Rescue\nDONE A\nRETRY B 2\n")
def rescue_file(text):
    _saved("w.dag.rescue001", text)
    _crosses_the_bus(dag.resumed(_dag(_DIAMOND)), dag.Dag)


@language("plain", "a\n...\n005 (1.0.0) 2024-01-01 00:00:00 Job terminated.\r</c><c>&\x1b[2J")
def event_log(text):
    """A printer only: whatever the text, an event stays one event."""
    events = [eventlog.Submitted(1, 0, 1e9, text, text, text), eventlog.Held(1, 0, 1e9, text, 1, 0)]
    events += [eventlog.Aborted(1, 0, 1e9, text), eventlog.RemoteError(1, 0, 1e9, text, text, 1, 0)]
    events += [eventlog.Executing(1, 0, 1e9, text, text, text, 1, 1, 1, 0)]
    for event in events:
        first, *body, last = eventlog.format_event(event).splitlines()
        assert last == "..." and all(line[:1] in " \t" for line in body)
        assert not re.search("[\0-\x08\x0b-\x1f\x7f]", first + "".join(body))
        assert ElementTree.fromstring(eventlog.format_event(event, eventlog.log_format("XML"))).tag == "c"
        assert eventlog.format_event(event, eventlog.log_format("JSON")).count("\n") == 1


@language(str(Token("user", False, ["nats://127.0.0.1:4222"], Trust(b"ca", "pool"), "secret")))
def token(text):
    read = Token.read(text)
    assert Token.read(str(read)) == read


@language("nats://Host.example:4222", "[::1]:80")
def endpoint(text):
    try:
        read = Endpoint.read(text)
    except ValueError as error:
        raise FormatError(str(error)) from None
    assert Endpoint.read(str(read)) == read
