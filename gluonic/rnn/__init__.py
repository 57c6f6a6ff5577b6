"""Recurrent networks as symbols, for `Module` and `BucketingModule`."""

from gluonic.rnn import io, rnn, rnn_cell
from gluonic.rnn.io import BucketSentenceIter, encode_sentences
from gluonic.rnn.rnn import do_rnn_checkpoint, load_rnn_checkpoint, rnn_unroll, save_rnn_checkpoint
from gluonic.rnn.rnn_cell import (
    BaseConvRNNCell,
    BaseRNNCell,
    BidirectionalCell,
    ConvGRUCell,
    ConvLSTMCell,
    ConvRNNCell,
    DropoutCell,
    FusedRNNCell,
    GRUCell,
    LSTMCell,
    ModifierCell,
    ResidualCell,
    RNNCell,
    RNNParams,
    SequentialRNNCell,
    ZoneoutCell,
)

__all__ = [name for name, value in globals().items() if callable(value)]
