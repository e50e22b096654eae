import pytest
import torch

from slidescribe.models.nn.loop import _repeatable


def switches():
    return torch.are_deterministic_algorithms_enabled(), torch.backends.cuda.mem_efficient_sdp_enabled()


@pytest.mark.parametrize(("device", "during"), [("cuda:0", (True, False)), ("cpu", (False, True))])
def test_only_cuda_trains_with_ordered_kernels_and_the_callers_settings_return(device, during):
    with pytest.raises(KeyboardInterrupt), _repeatable(device):
        assert switches() == during
        raise KeyboardInterrupt
    assert switches() == (False, True)
