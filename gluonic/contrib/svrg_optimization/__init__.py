"""Stochastic variance-reduced gradients."""

from gluonic.contrib.svrg_optimization import svrg_module, svrg_optimizer
