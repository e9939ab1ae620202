import math

import pytest

from lowdiff.theory import radius


@pytest.mark.parametrize("d", [1, 2, 5])
def test_one_radius_serves_theorem_1_and_lemma_2(d):
    t0, epsilon = 0.01, 0.05
    assert radius(d, t0, epsilon) ** 2 == pytest.approx(d * math.log(2000 * d))
    lemma_2 = d * math.log(d / t0) + math.log(1 / epsilon)
    assert radius(d, t0, epsilon ** (1 / d)) ** 2 == pytest.approx(lemma_2)
