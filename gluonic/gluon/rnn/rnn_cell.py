"""Recurrent cells, which take one step at a time."""

from gluonic.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from gluonic.gluon.rnn._composites import BidirectionalCell, HybridSequentialRNNCell, SequentialRNNCell
from gluonic.gluon.rnn._gated import GRUCell, LSTMCell, LSTMPCell, RNNCell
from gluonic.gluon.rnn._modifiers import DropoutCell, ModifierCell, ResidualCell, VariationalDropoutCell, ZoneoutCell
from gluonic.gluon.rnn._sequences import dynamic_unroll

__all__ = [
    "BidirectionalCell",
    "DropoutCell",
    "GRUCell",
    "HybridRecurrentCell",
    "HybridSequentialRNNCell",
    "LSTMCell",
    "LSTMPCell",
    "ModifierCell",
    "RNNCell",
    "RecurrentCell",
    "ResidualCell",
    "SequentialRNNCell",
    "VariationalDropoutCell",
    "ZoneoutCell",
    "dynamic_unroll",
]
