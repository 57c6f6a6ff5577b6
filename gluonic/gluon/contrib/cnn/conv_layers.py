"""The deformable convolutions, where 1.9.1 has them."""

from gluonic.gluon.nn.deformable import DeformableConvolution, ModulatedDeformableConvolution

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]
