"""2.0's `_deferred_compute`."""

import pytest

import gluonic as mx
from gluonic import _deferred_compute as dc
from gluonic import np


def test_deferred_arrays_have_values_and_a_symbol():
    x = np.arange(4)
    dc.set_variable(x, mx.sym.var("x"))
    with dc.context():
        assert dc.is_deferred_compute()
        y = (x * 2).reshape(2, 2)[1]
    with dc.context():
        z = y + 1
    assert not dc.is_deferred_compute()
    assert ((z + 0).tolist(), y.tolist()) == ([5, 7], [4, 6])
    assert dc.get_symbol(z).eval(x=np.ones(4))[0].tolist() == [3, 3]


def test_an_array_is_one_variable_until_it_is_cleared():
    x = np.ones(1)
    with pytest.raises(mx.MXNetError, match="neither computed"):
        dc.get_symbol(x)
    dc.set_variable(x, mx.sym.var("a"))
    with pytest.raises(mx.MXNetError, match="in no graph yet"):
        dc.set_variable(x, mx.sym.var("b"))
    dc.clear(x)
    dc.set_variable(x, mx.sym.var("b"))
    assert dc.get_symbol(x).list_inputs() == ["b"]
