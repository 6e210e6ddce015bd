"""A loader in the workers of PyTorch's `DataLoader`, and several loaders in one process."""

import numpy as np
import pytest

import matgpu
from support import run_python

pytestmark = pytest.mark.filterwarnings("ignore:.*(fork|worker processes)")


@pytest.mark.parametrize("persistent", [False, True])
@pytest.mark.parametrize("made_in", ["parent", "worker"])
def test_workers_share_each_epoch_and_every_epoch_differs(torch, samples, made_in, persistent):
    def make():
        return matgpu.Loader(samples[0], "x", batch_size=2, shuffle=True, device="cpu")

    class Batches(torch.utils.data.IterableDataset):
        loader = make() if made_in == "parent" else None

        def __iter__(self):
            self.loader = self.loader or make()
            return (batch.indices for batch in self.loader)

    options = {"batch_size": None, "num_workers": 2, "persistent_workers": persistent}
    batches = torch.utils.data.DataLoader(Batches(), multiprocessing_context="fork", **options)
    epochs = [[index for batch in batches for index in batch] for _ in range(3)]
    assert all(sorted(epoch) == list(range(11)) for epoch in epochs)
    assert len(set(map(tuple, epochs))) == 3
    if made_in == "parent":
        alone = make()
        assert epochs == [[index for batch in alone for index in batch.indices] for _ in range(3)]


def test_a_state_from_outside_the_workers_is_refused_in_them(torch, samples):
    loader = matgpu.Loader(samples[0], "x", device="cpu")
    next(iter(loader))
    loader.load_state_dict(loader.state_dict())

    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield from loader

    options = {"batch_size": None, "num_workers": 2, "multiprocessing_context": "fork"}
    with pytest.raises(ValueError, match="each must save and load its own"):
        list(torch.utils.data.DataLoader(Batches(), **options))


def test_loaders_keep_within_the_limit_on_open_files(save):
    path = save(compressed=False, x=np.ones((100, 100)))
    code = """
        import resource, sys, matgpu
        resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
        paths = [sys.argv[1]] * 600
        loaders = [matgpu.Loader(paths, "x", batch_size=100, device="cpu") for _ in range(6)]
        print(sum(len(batches) for batches in zip(*loaders)))
    """
    assert run_python(code, path) == "36"
