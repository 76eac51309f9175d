"""A small repository whose library is really compiled, and loaded by a double of trtexec."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.command import trtmatrix
from tests.support.doubles import Doubles, shared_library
from tests.support.labdocker import IMAGE
from tests.support.needs import x86_linux
from tests.support.unruly_engine import write_model
from trtmatrix.api.bisect import bisect
from trtmatrix.bisect.commits import obvious_target
from trtmatrix.bisect.repository import Repository
from trtmatrix.config.records import EngineKind, Matrix, TargetSpec
from trtmatrix.errors import InputError, LabFaultError, TrtmatrixError

MODEL = "squeeze_opset13"
BUILD = "mkdir out && cc -shared -fPIC -o out/libnvonnxparser.so.8 parser.c"
PARSER = """
#include <stdlib.h>
#include <string.h>
__attribute__((constructor)) static void load(int count, char **arguments) {
    while (count--)
        if (BROKEN && !strncmp(arguments[count], "--onnx", 6)) abort();
}
"""
# Stands in front of the wheel's own parser, and hands over to it unless it is broken.
FORWARDER = """
#include <dlfcn.h>
#include <stdlib.h>
void *createNvOnnxParser_INTERNAL(void *network, void *logger, int version) {
    if (BROKEN) abort();
    void *(*create)(void *, void *, int) = dlsym(dlopen(REAL, RTLD_NOW), __func__);
    return create(network, logger, version);
}
void createNvOnnxParserRefitter_INTERNAL(void) {}
void getNvOnnxParserVersion(void) {}
"""
PLUGIN = """
#include <stdlib.h>
void *RegisterCustomOps(void *options, const void *api) {
    static int calls; /* the engine makes three as it starts, and more as it times a model */
    if (BROKEN && ++calls > 3) abort();
    return NULL;
}
"""


class Project:
    def __init__(self, folder, source=PARSER):
        self.folder, self.source = folder, source
        folder.mkdir()
        self.git("init", "-b", "main")

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", *identity, "-c", "protocol.file.allow=always", *map(str, arguments)]
        return subprocess.check_output(command, cwd=self.folder, text=True).strip()

    def commit(self, broken=None):
        """`broken` is 0, 1, something that does not compile, or None to leave the parser alone."""
        if broken is not None:
            (self.folder / "parser.c").write_text(f"#define BROKEN {broken}\n{self.source}")
        self.git("add", ".")
        self.commits = getattr(self, "commits", 0) + 1
        self.git("commit", "--allow-empty", "-m", f"Change {self.commits}")
        return self.git("rev-parse", "HEAD")

    def state(self):
        return {p: p.read_bytes() for p in self.folder.rglob("*") if p.is_file()}


@pytest.fixture(scope="module")
def doubles(tmp_path_factory):
    return Doubles(tmp_path_factory.mktemp("doubles"), sys.executable)


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path / "my parser")


@pytest.fixture
def matrix(tmp_path, doubles, monkeypatch):
    monkeypatch.setenv("TRTMATRIX_CACHE", str(tmp_path / "cache"))

    def write(**fields):
        environment = doubles.environment("8.2.1", tmp_path / "asked", doubles.runtime)
        rig = {"engine": "trtexec", "trtexec": str(doubles.trtexec("8.2.1")), "env": environment}
        targets = {"cpu": {"engine": "onnxruntime"}, "rig": rig | fields}
        (tmp_path / "matrix.yaml").write_text(json.dumps({"targets": targets}))
        return tmp_path / "matrix.yaml"

    return write


def test_the_commit_is_found_on_a_merged_branch_past_one_that_does_not_build(
    project, matrix, tmp_path
):
    old = project.commit(0)
    project.git("checkout", "-b", "side")
    project.commit("}")
    good, bad = project.commit(0), project.commit(1)
    project.git("checkout", "main")
    project.commit()
    project.git("merge", "--no-ff", "side", "-m", "Merge")
    (project.folder / "parser.c").write_text("unsaved work")
    before, scratch = project.state(), tmp_path / "scratch"
    scratch.mkdir()
    matrix()

    done = trtmatrix(
        *("bisect", MODEL, "--old", old, "--new", "HEAD", "--git", project.folder),
        *("--build", BUILD, "--json"),
        cwd=tmp_path,
        env={"TMPDIR": str(scratch)},
    )

    found = json.loads(done.stdout)
    assert (done.returncode, found["last_old"], found["first_new"]) == (0, good, bad)
    assert len(found["changes"]) == 1
    assert "it does not build" in done.stderr
    loaded = found["steps"][-1]["cell"]["environment"]["parser_library"]
    assert loaded == "out/libnvonnxparser.so.8"
    assert project.state() == before
    assert not list(scratch.iterdir())


def test_a_parser_that_is_not_the_one_loaded_gives_no_answer(project, matrix):
    old, new = project.commit(0), project.commit(1)
    build = BUILD.replace(".so.8", ".so.7")
    with pytest.raises(
        TrtmatrixError, match=r"loaded .*\.so\.8\.2\.1, not the parser that was built"
    ):
        bisect(MODEL, old=old, new=new, git=project.folder, build=build, config=matrix())


@pytest.mark.parametrize("library", [None, "typo", "{installed}"])
def test_a_library_left_from_before_never_answers_for_a_commit(project, matrix, tmp_path, library):
    old, new = project.commit(0), project.commit(1)
    installed = shared_library(tmp_path / "installed" / "libnvonnxparser.so.8").parent
    config = matrix(library_path=[str(installed)])
    options = {"build": "true", "library": library and library.format(installed=installed)}
    with pytest.raises(TrtmatrixError, match="the build puts no shared library in"):
        bisect(MODEL, old=old, new=new, git=project.folder, config=config, **options)


@pytest.mark.parametrize("is_named", [True, False])
def test_a_build_outside_the_checkout(project, matrix, tmp_path, is_named):
    old, new = project.commit(0), project.commit(1)
    out = tmp_path / "out"
    build = BUILD.replace("mkdir", "mkdir -p").replace("out", str(out))
    config = matrix() if is_named else matrix(library_path=[str(out)])
    options = {"build": build, "library": str(out) if is_named else None}

    found = bisect(MODEL, old=old, new=new, git=project.folder, config=config, **options)

    assert (found.last_old, found.first_new, found.exit_status) == (old, new, 0)
    assert found.notes == ("Verified in each check: rig loaded the parser that was built.",)


def test_a_built_plugin_replaces_the_listed_one_in_a_container(dockerd, tmp_path):
    project = Project(tmp_path / "plugin", PLUGIN)
    old, new = project.commit(0), project.commit(1)
    box = {"engine": "onnxruntime", "image": IMAGE, "plugins": ["/nowhere/libmine.so"]}
    config = tmp_path / "matrix.yaml"
    config.write_text(json.dumps({"targets": {"box": box}, "timing": {"budget": 0.01}}))
    build = "mkdir out && cc -shared -fPIC -Wl,-z,nodelete -o out/libmine.so parser.c"
    options = {"git": project.folder, "build": build, "library": "out", "config": config}

    found = bisect(write_model(tmp_path / "relu.onnx"), old=old, new=new, **options)

    assert [step.cell.status for step in found.steps] == ["pass", "crash"]
    assert found.notes == ("box loaded the plugin that was built.",)


def test_a_build_script_that_is_not_in_the_checkout(project, matrix):
    old, new = project.commit(0), project.commit(1)
    with pytest.raises(TrtmatrixError, match="give an untracked script's full path"):
        bisect(MODEL, old=old, new=new, git=project.folder, build="./build.sh", config=matrix())


def test_reversed_ends_on_a_board_with_a_gap(project, matrix, board):
    first, unbuildable, last = project.commit(0), project.commit("}"), project.commit(1)
    config = matrix(ssh=board.host, ssh_config=str(board.ssh_config))

    found = bisect(MODEL, old=last, new=first, git=project.folder, build=BUILD, config=config)

    assert (found.last_old, found.first_new, found.exit_status) == (last, first, 3)
    assert [step.name for step in found.changes[0].between] == [unbuildable]
    assert any("loaded the parser that was built" in note for note in found.notes)


def test_an_interrupted_search_resumes_unless_the_build_has_changed(project, matrix, tmp_path):
    old, new = project.commit(0), project.commit(1)
    script = tmp_path / "build.sh"
    script.write_text(BUILD)
    options = {"old": old, "new": new, "git": project.folder, "build": f"sh {script}"}

    def built_until_the_new_end():
        built = []

        def say(line):
            built.extend(line.split()[1:] if line.startswith("Building") else ())
            if new[:12] in built:
                raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            bisect(MODEL, config=matrix(), say=say, **options)
        return built

    assert built_until_the_new_end() == [old[:12], new[:12]]
    assert built_until_the_new_end() == [new[:12]]
    script.write_text(f"{BUILD} -O2")
    assert built_until_the_new_end() == [old[:12], new[:12]]


def test_a_lab_fault_at_one_end_keeps_the_answer_of_the_other(project, matrix, monkeypatch):
    monkeypatch.setattr("trtmatrix.api.bisect._PAUSES", ())
    old, new = project.commit(0), project.commit(1)
    said = []
    build = f"! grep -q 'BROKEN 1' parser.c || exit 255; {BUILD}"
    options = {"git": project.folder, "build": build, "config": matrix(), "say": said.append}
    for _ in range(2):
        with pytest.raises(LabFaultError, match="cut short"):
            bisect(MODEL, old=old, new=new, **options)
    assert said.count(f"Building {old[:12]}") == 1


@x86_linux
def test_a_build_goes_in_front_of_the_real_tensorrt_rtx(tmp_path, monkeypatch):
    from trtmatrix.progress import silent
    from trtmatrix.targets.venvs import provision

    monkeypatch.chdir(tmp_path)
    venv = provision(["tensorrt-rtx-cu12==1.7.1.116"], silent).parents[1]
    [real] = venv.glob("lib/*/site-packages/tensorrt_rtx_libs/libtensorrt_onnxparser_rtx.so.1")
    project = Project(tmp_path / "parser", f'#define REAL "{real}"\n{FORWARDER}')
    old, new = project.commit(0), project.commit(1)
    build = f"cc -shared -fPIC -Wl,-soname,{real.name} -o {real.name} parser.c -ldl"

    found = bisect(MODEL, old=old, new=new, git=project.folder, build=build)

    assert [step.cell.status for step in found.steps] == ["pass", "crash"]
    assert found.steps[0].cell.environment["parser_library"] == real.name


def test_ends_on_two_branches_are_joined_where_they_part(project):
    base = project.commit(0)
    project.git("checkout", "-b", "release")
    release = project.commit()
    project.git("checkout", "main")
    main = project.commit()
    history = Repository(project.folder).history("release", "main")
    assert (history.commits, history.parents) == ([release, base, main], [[], [0], [1]])


def test_submodules_are_checked_out_at_their_pinned_commit(project, tmp_path):
    inner = Project(tmp_path / "inner")
    pinned = inner.commit(0)
    project.git("submodule", "add", inner.folder, "third_party/inner")
    commit = project.commit()
    inner.commit(1)
    project.git("submodule", "update", "--remote")
    Repository(project.folder).check_out(commit, tmp_path / "scratch")
    source = (tmp_path / "scratch/third_party/inner/parser.c").read_text()
    assert source.strip() == inner.git("show", f"{pinned}:parser.c")


def test_a_shallow_clone_gives_commits_that_are_on_no_branch_of_its_own(project, tmp_path):
    project.commit(0)
    project.git("checkout", "-b", "side")
    project.commit(1)
    side = project.commit(2)
    project.git("checkout", "main")
    project.git("clone", "--depth=1", "--no-single-branch", project.folder.as_uri(), "../shallow")
    Repository(tmp_path / "shallow").check_out(side, tmp_path / "scratch")
    assert "BROKEN 2" in (tmp_path / "scratch/parser.c").read_text()


def test_bad_ends_and_repositories(project):
    project.commit(0)
    with pytest.raises(InputError, match="no commit '--all'"):
        Repository(project.folder).history("--all", "main")
    with pytest.raises(InputError, match="same commit"):
        Repository(project.folder).history("HEAD", "main")
    with pytest.raises(InputError, match="no such folder"):
        Repository(Path("~nobody-at-all/missing"))


def test_the_target_is_chosen_only_where_it_is_obvious():
    cpu = TargetSpec(name="cpu", engine=EngineKind.ONNXRUNTIME)
    rtx = TargetSpec(name="rtx", engine=EngineKind.TENSORRT_RTX)
    nano, orin = (
        TargetSpec(name=n, engine=EngineKind.TENSORRT, ssh=(n,)) for n in ("nano", "orin")
    )
    matrix = Matrix(path=Path("matrix.yaml"), targets=(cpu, rtx, nano, orin))
    assert obvious_target(matrix, ["libtensorrt_onnxparser_rtx.so.1"]) is rtx
    with pytest.raises(InputError, match="-t: nano, orin"):
        obvious_target(matrix, ["libnvonnxparser.so.8"])


@pytest.mark.parametrize("major", [8, 7])
def test_a_built_plugin_library_must_be_the_one_that_is_loaded(project, matrix, tmp_path, major):
    old, new = project.commit(0), project.commit(1)
    stock = shared_library(tmp_path / "stock" / "libnvinfer_plugin.so.8")
    build = f"{BUILD} && cp out/libnvonnxparser.so.8 out/libnvinfer_plugin.so.{major}"
    options = {"git": project.folder, "config": matrix(library_path=[str(stock.parent)])}
    if major == 8:
        found = bisect(MODEL, old=old, new=new, build=build, **options)
        assert found.steps[0].cell.environment["plugin_library"] == "out/libnvinfer_plugin.so.8"
        assert "loaded the built libnvinfer_plugin" in " ".join(found.notes)
    else:
        with pytest.raises(TrtmatrixError, match="not the libnvinfer_plugin that was built"):
            bisect(MODEL, old=old, new=new, build=build, **options)
