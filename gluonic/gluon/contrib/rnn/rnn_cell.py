"""The 1.9.1 path of some names of `gluon.rnn.rnn_cell`."""

from gluonic.gluon.rnn.rnn_cell import LSTMPCell, VariationalDropoutCell, dynamic_unroll

__all__ = ["LSTMPCell", "VariationalDropoutCell", "dynamic_unroll"]
