import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from pipeline.encoder.packing import Layout, Packing

PADDING = 0
windows = st.lists(st.lists(st.integers(1, 999), min_size=1, max_size=100), min_size=1, max_size=30)
layouts = st.builds(Layout, st.integers(1, 600), st.sampled_from([16, 32]), st.just(100), st.booleans())


@given(windows, layouts)
def test_each_window_lies_whole_in_one_row_with_its_own_positions(windows, layout):
    found = {}
    for block in Packing(windows, PADDING, layout).blocks:
        _, rows, width = block.shape
        assert rows == 1 or rows * width <= layout.tokens
        assert width % layout.step == 0 or (width == layout.window and not layout.shares_rows)
        for ids, positions, owners in block.transpose(1, 0, 2):
            assert (ids[owners == 0] == PADDING).all()
            assert layout.shares_rows or set(owners) - {0} == {owners[0]}
            for owner in set(owners) - {0}:
                assert owner not in found and positions[owners == owner].tolist() == [*range(sum(owners == owner))]
                assert np.argmax(owners == owner) % 2 == 0
                found[owner] = ids[owners == owner].tolist()
    assert [found[owner] for owner in sorted(found)] == windows


@given(windows, layouts)
def test_means_come_in_the_order_of_the_windows_and_leave_out_padding(windows, layout):
    packing = Packing(windows, PADDING, layout)
    means = packing.means(block[0, ..., None].astype(np.float32) for block in packing.blocks)
    np.testing.assert_allclose(means[:, 0], [np.mean(window) for window in windows])


def test_little_of_a_batch_is_padding():
    lengths = np.random.default_rng(0).gamma(2, 24, 200).clip(3, 128).astype(int)
    packing = Packing([[1] * length for length in lengths], PADDING, Layout(384, 16, 128, shares_rows=True))
    assert lengths.sum() > 0.9 * sum(block[0].size for block in packing.blocks)
