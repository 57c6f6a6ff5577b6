import numpy as np

class Launch:
    cost: float
    workspace: int
    failure: Exception | None
    def run(self, *arrays: np.ndarray, repeat: int = 1) -> None: ...
