import pytest

from jaxbandits.core import compilation


@pytest.mark.parametrize(
    "dropped", [{"xla_no_such_option": 1}, {"xla_cpu_scheduler_type": "NO_SUCH_ORDER"}]
)
def test_an_option_that_xla_has_dropped_is_left_out(dropped, monkeypatch):
    monkeypatch.setattr(compilation, "_TINY_KERNEL_OPTIONS", dropped)
    assert compilation.tuned_jit(lambda x: x + 1, has_tiny_kernels=True)(1) == 2
    assert not compilation._is_known(*dropped.popitem())


def test_an_option_that_it_has_is_kept():
    assert compilation._is_known("xla_cpu_enable_fast_math", False)
