"""What every language must do, through the same bridge code."""

from dataclasses import dataclass

import pytest
from jupyter_client import BlockingKernelClient

from supervised import interrupt, restart

AWKWARD = "a'b\"\n\\$(x) `y` #{z} é€"


@dataclass
class Language:
    name: str
    template: str
    assign: str  # sets x to 41
    print_next: str  # prints x + 1
    result: tuple[str, str] | None
    both_streams: str
    fail: str
    print_cwd: str
    print_variable: str  # prints NAME with no newline, or "unset"
    spin: str  # prints "spinning", then never ends


JAVASCRIPT = {
    "print_next": "console.log(x + 1)",
    "result": ("6 * 7", "42"),
    "both_streams": "console.log('out'); console.error('err')",
    "fail": "throw new RangeError('broken')",
    "print_cwd": "console.log(process.cwd())",
    "print_variable": "void process.stdout.write(process.env.NAME ?? 'unset')",
    "spin": "console.log('spinning'); while (true) {}",
}

LANGUAGES = [
    Language("javascript", "data-analysis", assign="const x = 41", **JAVASCRIPT),
    Language("typescript", "data-analysis", assign="const x: number = 41", **JAVASCRIPT),
    Language(
        "bash",
        "data-analysis",
        assign="declare x=41",
        print_next="echo $((${x?} + 1))",
        result=None,
        both_streams="echo out; echo err >&2",
        fail="echo broken >&2; (exit 3)",
        print_cwd="pwd",
        print_variable='printf %s "${NAME-unset}"',
        spin="echo spinning; while :; do :; done",
    ),
    Language(
        "ruby",
        "polyglot",
        assign="x = 41",
        print_next="puts x + 1",
        result=("6 * 7", "42"),
        both_streams="puts 'out'; warn 'err'",
        fail="raise ArgumentError, 'broken'",
        print_cwd="puts Dir.pwd",
        print_variable="print ENV.fetch('NAME', 'unset')",
        spin="puts 'spinning'; loop {}",
    ),
    Language(
        "cpp",
        "polyglot",
        assign="int x = 41;",
        print_next="std::cout << x + 1 << '\\n';",
        result=("6 * 7", "42"),
        both_streams='std::cout << "out\\n"; std::cerr << "err\\n";',
        fail='throw std::runtime_error("broken");',
        print_cwd="#include <unistd.h>\nputs(get_current_dir_name());",
        print_variable='std::cout << (getenv("NAME") ? getenv("NAME") : "unset");',
        spin='puts("spinning"); for (volatile int on = 1; on;) {}',
    ),
    Language(
        "r",
        "polyglot",
        assign="x <- 41",
        print_next="writeLines(format(x + 1))",
        result=("6 * 7", "[1] 42"),
        both_streams="cat('out\\n'); message('err')",
        fail="stop('broken')",
        print_cwd="writeLines(getwd())",
        print_variable="cat(Sys.getenv('NAME', 'unset'))",
        spin="cat('spinning\\n'); flush.console()\nrepeat {}",
    ),
    Language(
        "java",
        "polyglot",
        assign="int x = 41;",
        print_next="System.out.println(x + 1);",
        result=("6 * 7", "42"),
        both_streams='System.out.println("out"); System.err.println("err");',
        fail='throw new IllegalStateException("broken");',
        print_cwd='System.out.println(System.getProperty("user.dir"));',
        print_variable='System.out.print(System.getProperty("NAME", "unset"));',
        spin='System.out.println("spinning"); Thread.sleep(600_000);',
    ),
]


def as_parameter(language):
    marks = [pytest.mark.full] if language.template == "polyglot" else []
    return pytest.param(language, id=language.name, marks=marks)


@pytest.fixture(scope="module", params=map(as_parameter, LANGUAGES))
def language(request):
    return request.param


@pytest.fixture(scope="module")
def box(bridge, language):
    with bridge.create(templateID=language.template, envVars={"FOR_ALL": AWKWARD}) as sandbox:
        yield sandbox


@pytest.fixture(scope="module")
def context(box, language):
    return box.new_context(language=language.name, cwd="/tmp")


def test_state_lasts_between_cells_and_over_an_error(box, language, context):
    box.run(language.assign, context_id=context)
    failed = box.execute(language.fail, context_id=context)
    assert len(failed.of_type("error")) == 1
    assert "broken" in failed.error["value"] + failed.stderr
    assert "\x1b" not in failed.error["traceback"]
    assert box.run(language.print_next, context_id=context).stdout == "42\n"


def test_output_and_a_result_arrive(box, language, context):
    printed = box.run(language.both_streams, context_id=context)
    assert (printed.stdout, printed.stderr.strip(), printed.results) == ("out\n", "err", [])
    if language.result:
        code, text = language.result
        assert [result["text"] for result in box.run(code, context_id=context).results] == [text]


def test_the_working_folder_is_the_contexts(box, language, context):
    assert box.run(language.print_cwd, context_id=context).stdout == "/tmp\n"
    assert box.run(language.print_cwd, language=language.name.upper()).stdout == "/home/user\n"


def test_variables_arrive_exactly_and_last_one_cell(box, language, context):
    def read(name, **env_vars):
        code = language.print_variable.replace("NAME", name)
        return box.run(code, context_id=context, env_vars=env_vars).stdout

    assert read("FOR_ALL") == AWKWARD
    assert read("FOR_ALL", FOR_ALL="changed") == "changed"
    assert read("FOR_ALL") == AWKWARD
    assert read("FOR_ONE", FOR_ONE=AWKWARD, EMPTY="") == AWKWARD
    assert read("FOR_ONE") == "unset"


def test_an_interrupt_ends_the_cell_and_keeps_the_state(box, language, context):
    box.run(language.assign, context_id=context)
    for _ in range(2):
        with box.stream(language.spin, context_id=context) as stream:
            stream.until("stdout")
            interrupt(box, context)
            stream.until("error")
    assert box.run(language.print_next, context_id=context).stdout == "42\n"


def test_a_jupyter_client_shares_the_context(box, language, context):
    box.run(language.assign, context_id=context)
    client = BlockingKernelClient()
    client.load_connection_file(box.bridge.cli("connection-file", box.id, context).stdout.strip())
    client.start_channels()
    try:
        client.wait_for_ready(timeout=60)
        info = client.kernel_info(reply=True, timeout=60)["content"]["language_info"]
        assert info["name"].lower().replace("+", "p") == language.name
        messages = []
        reply = client.execute_interactive(
            language.print_next, output_hook=messages.append, timeout=60
        )
        assert reply["content"]["status"] == "ok"
        assert (
            "".join(m["content"]["text"] for m in messages if m["msg_type"] == "stream") == "42\n"
        )
    finally:
        client.stop_channels()


def test_a_restart_clears_the_state(box, language, context):
    box.run(language.assign, context_id=context)
    restart(box, context)
    assert box.execute(language.print_next, context_id=context).error
    assert box.run(language.print_cwd, context_id=context).stdout == "/tmp\n"


def test_a_missing_language_is_refused_with_those_there_are(sandbox):
    reply = sandbox.request("POST", "/execute", {"code": "1", "language": "fortran"})
    assert reply.status >= 400
    assert "python, bash, javascript, typescript" in reply.json["message"]


def test_kernels_start_on_first_use(sandbox):
    programs = "cat /proc/[0-9]*/comm"
    assert not {"node", "driver"} & set(sandbox.shell(programs)[1].split())
    sandbox.run("true", language="bash")
    assert sandbox.shell(programs)[1].split().count("driver") == 1
