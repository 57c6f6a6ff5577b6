"""Vocabularies, and word vectors."""

from gluonic.contrib.text import embedding, utils, vocab
