"""The profiler's trace and statistics. No test here asserts a duration."""

import json
import time

import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd, profiler


@pytest.fixture
def trace(tmp_path):
    """Start the profiler, and give a function that returns the events in its file."""
    path = tmp_path / "trace.json"
    profiler.set_config(filename=path)
    profiler.dumps(reset=True)
    profiler.set_state("run")
    yield lambda: json.loads(path.read_text())["traceEvents"]
    profiler.set_config(filename=path)
    profiler.dump()


def times(category="operator", **how):
    return json.loads(profiler.dumps(format="json", **how))["Time"].get(category, {})


def train_step():
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Conv2D(4, 3, prefix="first_"), gluon.nn.Dense(5))
    net.initialize()
    net.hybridize()
    with autograd.record():
        out = net(nd.ones((2, 3, 8, 8)))
    out.backward()


def test_operators_inside_a_graph_have_their_names_and_their_work(trace):
    train_step()
    operators = times()
    assert {"Convolution", "_backward_Convolution", "FullyConnected", "_backward_FullyConnected"} <= operators.keys()
    convolution, flops = operators["Convolution"], 2 * (2 * 6 * 6 * 4) * 27
    assert convolution["GFLOP/s"] * convolution["Total"] * 1e6 == pytest.approx(flops)
    assert times("graph").keys() == {"HybridSequential", "_backward_HybridSequential"}
    assert "HybridSequential" in times("compilation")
    profiler.dump()
    (event,) = (event for event in trace() if event.get("args", {}).get("kernel") == "convolution")
    assert (event["name"], event["args"]["flops"]) == ("Convolution 'first_fwd'", flops)
    assert event["args"]["written bytes"] == 2 * 6 * 6 * 4 * 4


def test_each_call_counts_once_unless_paused(trace):
    x = nd.ones(4)
    x.sqrt().sqrt()
    profiler.pause()
    x.sqrt()
    profiler.resume()
    nd.ones(1 << 20).sqrt()
    assert times(reset=True)["sqrt"]["Count"] == 3
    assert times() == {}


@pytest.mark.parametrize(
    ("left_out", "gone", "kept"), [("symbolic", "Convolution", "_ones"), ("imperative", "_ones", "Convolution")]
)
def test_a_kind_of_work_can_be_left_out(trace, left_out, gone, kept):
    profiler.set_config(**{f"profile_{left_out}": False}, profile_memory=False, profile_api=False)
    train_step()
    report = json.loads(profiler.dumps(format="json"))
    assert kept in report["Time"]["operator"] and gone not in report["Time"]["operator"]
    assert not report["Memory"] and "compilation" not in report["Time"]


def test_the_table_is_ordered_and_shows_memory(trace):
    x = nd.ones(250_000)
    x.exp().exp().exp().sin().sin().cos()
    assert [name for name in times(sort_by="count") if name in ("exp", "sin", "cos")] == ["exp", "sin", "cos"]
    table = profiler.dumps()
    assert "GFLOP/s" in table and "Written (kB)" in table
    assert json.loads(profiler.dumps(format="json"))["Memory"]["Device Storage"]["Memory: cpu/0"]["Max"] >= 1000


def test_a_program_s_own_marks(trace):
    domain = profiler.Domain("data")
    counter = domain.new_counter('a "count"', 3)
    with profiler.scope("outer"), profiler.scope("inner"), domain.new_task("load"):
        counter += 2
        counter.decrement()
        nd.ones(3).cos()
        domain.new_marker("here").mark("global")
    profiler.dump(finished=False)
    events = {(event["ph"], event["name"]): event for event in trace() if event.get("cat") != "compilation"}
    assert events["C", 'a "count"']["args"] == {'a "count"': 4}
    assert events["X", "cos"]["args"]["scope"] == "outer:inner:"
    assert (events["i", "here"]["s"], events["X", "load"]["cat"]) == ("g", "data")
    assert times("scope").keys() == {"outer:", "outer:inner:"}


def test_a_continuous_dump_writes_by_itself(trace, tmp_path):
    profiler.set_state("stop")
    profiler.set_config(filename=tmp_path / "trace.json", dump_period=0.01)
    profiler.set_state("run")
    deadline = time.monotonic() + 60
    while not (tmp_path / "trace.json").exists() and time.monotonic() < deadline:
        time.sleep(0.01)
    assert trace()


def test_autostart_leaves_a_trace_at_exit(run_python, tmp_path):
    run_python("import mxnet as mx; mx.nd.ones(3).tanh()", MXNET_PROFILER_AUTOSTART="1")
    assert "tanh" in {event["name"] for event in json.loads((tmp_path / "profile.json").read_text())["traceEvents"]}


@pytest.mark.parametrize(
    ("call", "words"),
    [
        (lambda: profiler.set_config(profile_al=True), "no option 'profile_al'"),
        (lambda: profiler.set_state("go"), "'run' or 'stop'"),
        (lambda: profiler.dumps(sort_by="size"), "one of total"),
        (lambda: profiler.pause("server"), "no servers"),
        (lambda: profiler.Event("e").stop(), "not started"),
    ],
)
def test_mistakes_are_named(call, words):
    with pytest.raises(mx.MXNetError, match=words):
        call()
