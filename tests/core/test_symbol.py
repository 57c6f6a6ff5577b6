import copy
import json
import pickle

import pytest

import gluonic as mx
from gluonic import gluon, nd, sym


def network():
    convolved = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    return sym.FullyConnected(sym.BatchNorm(convolved, name="bn"), num_hidden=2, no_bias=True, name="fc")


def test_missing_inputs_become_variables_whose_shapes_are_deduced():
    net = network()
    assert net.list_arguments() == ["data", "conv_weight", "conv_bias", "bn_gamma", "bn_beta", "fc_weight"]
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    arguments, outputs, states = net.infer_shape(data=(5, 3, 6, 6))
    assert arguments == [(5, 3, 6, 6), (4, 3, 3, 3), (4,), (4,), (4,), (2, 64)]
    assert (outputs, states) == ([(5, 2)], [(4,), (4,)])
    assert net.infer_shape() == (None, None, None)
    with pytest.raises(mx.MXNetError, match=r"FullyConnected 'fc'.*\(2, 9\)"):
        net.infer_shape(data=(5, 3, 6, 6), fc_weight=(2, 9))


def test_names_outputs_and_attributes():
    a, b = sym.var("a", lr_mult=2, shape=(1, 0)), sym.var("b")
    assert [(a + b).name, (a * b).name, sym.relu(a).name, sym.relu(a).name] == ["_plus0", "_mul0", "relu0", "relu1"]
    halves = sym.split(a, 2, name="s", attr={"__mood__": "calm"})
    assert halves.list_outputs() == ["s_output0", "s_output1"]
    assert halves[1].list_outputs() == halves["s_output1"].list_outputs() == ["s_output1"]
    assert (a.attr("lr_mult"), halves.attr("__mood__"), halves.attr_dict()["a"]["__shape__"]) == ("2", "calm", "(1, 0)")
    assert repr(sym.Group([a, b])) == "<Symbol group [a, b]>"
    assert (a + b)(b=sym.var("c")).list_arguments() == ["a", "c"]
    with pytest.raises(mx.MXNetError, match="2 outputs"):
        sym.relu(halves)
    with pytest.raises(mx.MXNetError, match="must be a symbol"):
        sym.relu(nd.ones(1))


def test_json_survives_every_kind_of_copy(tmp_path):
    net = network() + sym.var('naïve "name"\n')
    net.save(tmp_path / "net.json")
    for twin in (sym.load(tmp_path / "net.json"), pickle.loads(pickle.dumps(net)), copy.deepcopy(net)):
        assert twin.tojson() == net.tojson()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_by_an_editor_loads(tmp_path, encoding):
    text = network().tojson()
    (tmp_path / "net.json").write_text(text, encoding=encoding, newline="\r\n")
    assert sym.load(tmp_path / "net.json").tojson() == text


def test_the_oldest_files_load():
    def variable(name):
        return {"op": "null", "param": {}, "name": name, "inputs": [], "backward_source_id": -1}

    nodes = [
        *map(variable, ("data", "bn_gamma", "bn_beta")),
        {
            "op": "BatchNorm",
            "param": {"eps": "0"},
            "attr": {"ctx_group": "a"},
            "name": "bn",
            "inputs": [[0, 0], [1, 0], [2, 0]],
        },
        {"op": "Reshape", "param": {"target_shape": "(0L,1L)"}, "name": "r", "inputs": [[3, 0]]},
    ]
    net = sym.load_json(json.dumps({"nodes": nodes, "heads": [[4, 0]]}))
    assert net.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert net.infer_shape(data=(2, 3))[1] == [(6, 1)]
    assert net.attr_dict()["bn"]["__ctx_group__"] == "a"


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"heads"', '"tails"', "not a whole symbol file"),
        ("}\n}", "", "not whole JSON"),
        ('"op": "BatchNorm"', '"op": "Mystery"', "no operator named 'Mystery'"),
        ("[[0, 0, 0], [1", "[[99, 0, 0], [1", "node 99"),
        ("[[0, 0, 0], [1", "[[-1, 0, 0], [1", "node -1"),
        ("[[0, 0, 0], [1", "[[1", "has 2 inputs"),
        ('"kernel": "(3, 3)"', '"kernel": "__import__(1)"', "kernel must be"),
    ],
)
def test_a_damaged_file_is_named_with_the_cause(tmp_path, old, new, cause):
    text = network().tojson()
    assert old in text
    (tmp_path / "net.json").write_text(text.replace(old, new))
    with pytest.raises(mx.MXNetError, match=f"net.json.*{cause}"):
        sym.load(tmp_path / "net.json")


def test_a_deep_graph_needs_no_recursion():
    data = y = sym.var("data")
    for _ in range(3000):
        y = y + 1
    assert gluon.SymbolBlock(sym.load_json(y.tojson()), data)(nd.zeros(1)).item() == 3000


def test_copies_and_augmented_assignment_leave_the_original_alone():
    original = total = sym.relu(sym.var("x"), name="r")
    total += 1
    for twin in (copy.copy(original), copy.deepcopy(original)):
        twin._set_attr(mood="fine")
        assert twin.list_outputs() == ["r_output"]
    assert original.attr("mood") is None
    assert sym.Symbol(total.handle).eval(x=nd.array([-1, 2]))[0].tolist() == [1, 3]


def test_a_slice_of_an_unknown_size_stays_unknown():
    assert sym.slice(sym.var("x", shape=(0, 20)), begin=(0, 3), end=(5, 10)).infer_shape_partial()[1] == [(0, 7)]
