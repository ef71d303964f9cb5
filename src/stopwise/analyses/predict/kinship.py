"""The Gaussian process over abilities: models that answer alike, or are related, score alike."""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.linalg import solve_triangular
from scipy.special import softmax

from stopwise.analyses.predict.board import Floats, Indices
from stopwise.analyses.predict.joint import Conditioned, Normal, noisy_inverse

_RESPONSE_SHARES = (0.0, 0.3, 0.6, 0.8, 0.9)
_FAMILY_SHARES = (0.0, 0.3, 0.6)


@dataclass(frozen=True, eq=False)
class Kinship:
    """A kernel over models: `likeness` of responses, then family, then the model alone."""

    likeness: Floats
    family: Indices
    response_share: float = 0.0
    family_share: float = 0.0

    def kernel(self, rows: Indices, columns: Indices) -> Floats:
        related = self.family[rows, None] == self.family[columns]
        shared = self.response_share * self.likeness[np.ix_(rows, columns)]
        shared += (1 - self.response_share) * self.family_share * related
        return np.where(rows[:, None] == columns, self._variance[columns], shared)

    @property
    def _variance(self) -> Floats:
        # Responses, few or none, never make a model's ability less uncertain than is typical.
        return 1 + self.response_share * np.maximum(np.diag(self.likeness) - 1, 0)

    def abilities(self, targets: Indices, seen: Indices, scores: Conditioned) -> Normal:
        """Return the belief about `targets`, given the scores of the models in `seen`."""
        inverse = noisy_inverse(self.kernel(seen, seen), scores.precision)
        cross = self.kernel(targets, seen)
        gain = cross @ inverse
        value = scores.shift / np.maximum(scores.precision, 1e-300)
        variance = self._variance[targets] - (gain * cross).sum(axis=1)
        return Normal(gain @ value, np.maximum(variance, 1e-9))

    def reweighed(self, seen: Indices, scores: Conditioned) -> "Kinship":
        """Set the shares to their posterior means over a grid, which is steadier than the mode."""
        grid = list(product(_RESPONSE_SHARES if self.likeness.any() else (0.0,), _FAMILY_SHARES))
        root = np.sqrt(scores.precision)
        whitened = scores.shift / np.maximum(root, 1e-150)
        fits = []
        for shares in grid:
            kernel = Kinship(self.likeness, self.family, *shares).kernel(seen, seen)
            factor = np.linalg.cholesky(np.eye(len(seen)) + np.outer(root, root) * kernel)
            solved = solve_triangular(factor, whitened, lower=True)
            fits.append(-solved @ solved / 2 - np.log(np.diag(factor)).sum())
        return Kinship(self.likeness, self.family, *map(float, softmax(fits) @ np.array(grid)))
