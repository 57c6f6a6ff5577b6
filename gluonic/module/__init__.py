"""Training and running a symbol: MXNet's interface from before Gluon."""

from gluonic.module import base_module, bucketing_module, executor_group, module, python_module, sequential_module
from gluonic.module.base_module import BaseModule
from gluonic.module.bucketing_module import BucketingModule
from gluonic.module.module import Module
from gluonic.module.python_module import PythonLossModule, PythonModule
from gluonic.module.sequential_module import SequentialModule

__all__ = ["BaseModule", "BucketingModule", "Module", "PythonLossModule", "PythonModule", "SequentialModule"]
