"""`nd.CachedOp`: a symbol as a function on arrays."""

from typing import Any

from gluonic._base.context import Context, one_device, require_usable
from gluonic._base.errors import MXNetError
from gluonic._graph import nodes
from gluonic._graph.cached import graph_function, listed


class CachedOp:
    """Takes an array for each name in `sym.list_inputs()`. It always compiles, so `flags` are hints."""

    def __init__(self, sym: Any, flags: Any = (), thread_safe: bool = False) -> None:
        self._variables = nodes.variables(sym._entries)
        self._function = graph_function(self._variables, sym._entries, "CachedOp")
        self._symbol = sym

    @property
    def is_np_sym(self) -> bool:
        """Whether the results are `np` arrays."""
        return self._symbol._is_np

    def get_optimized_symbol(self) -> Any:
        """Return the symbol. Optimization works below its operators, and leaves them as they are."""
        return self._symbol

    def __call__(
        self, *args: Any, out: Any = None, default_ctx: Context | None = None, default_device: Context | None = None
    ) -> Any:
        arrays = [array for array in args if array is not None]
        if len(arrays) != len(self._variables):
            names = [variable.name for variable in self._variables]
            raise MXNetError(f"CachedOp takes an array for each of {names}, but was given {len(arrays)}.")
        with require_usable(one_device(default_ctx, default_device)):
            results = listed(self._function(*arrays))
        if out is not None:
            for result, target in zip(results, listed(out), strict=True):
                result.copyto(target)
            return out
        results = [result.as_np_ndarray() for result in results] if self.is_np_sym else results
        return results[0] if len(results) == 1 else results
