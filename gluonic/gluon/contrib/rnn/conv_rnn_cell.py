"""The 1.9.1 path of `gluon.rnn.conv_rnn_cell`."""

from gluonic.gluon.rnn.conv_rnn_cell import *  # noqa: F403
