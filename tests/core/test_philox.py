import numpy as np
import pytest
from scipy import stats

from gasvm_gpu.core.philox import Key, Stream, below, philox, threshold

ONES = 0xFFFFFFFF


def block(counter, seed):
    return philox(np.array(counter, np.uint64)[:, None, None], np.array([[seed]], np.uint64)).ravel().tolist()


@pytest.mark.parametrize(
    ("counter", "key", "expected"),
    [  # Random123's known answers for philox4x32 with 10 rounds
        ((0, 0, 0, 0), (0, 0), [0x6627E8D5, 0xE169C58D, 0xBC57AC4C, 0x9B00DBD8]),
        ((ONES,) * 4, (ONES, ONES), [0x408F276D, 0x41C83B0E, 0xA20BC7C6, 0x6D5451FD]),
        (
            (0x243F6A88, 0x85A308D3, 0x13198A2E, 0x03707344),
            (0xA4093822, 0x299F31D0),
            [0xD16CFE09, 0x94FDCCEB, 0x5001E420, 0x24126EA1],
        ),
    ],
)
def test_philox_gives_the_published_answers(counter, key, expected):
    assert block(counter, key[0] | key[1] << 32) == expected


def test_a_draw_is_one_word_of_the_counter_of_its_position():
    seed, rows = 2**40 + 7, np.array([9, 2])
    draws = Key(seed, 3).draws(Stream.MUTATE, rows, 7)
    assert draws.tolist() == [[block((j // 4, row, 3, 3), seed)[j % 4] for j in range(7)] for row in rows]


def test_a_draw_does_not_depend_on_what_is_drawn_with_it():
    many = Key(0, 1).draws(Stream.CROSS, np.arange(3000), 50)
    assert np.array_equal(many[2990:, :5], Key(0, 1).draws(Stream.CROSS, np.arange(2990, 3000), 5))
    assert Key(0, 1).draws(Stream.CROSS, np.arange(0), 5).shape == (0, 5)


def test_seeds_generations_and_streams_share_no_numbers():
    keys = [Key(0, 0), Key(1, 0), Key(0, 1), Key(2**32, 0)]
    numbers = np.concatenate([key.draws(stream, np.arange(4), 8) for key in keys for stream in Stream])
    assert len(np.unique(numbers)) == numbers.size


def test_draws_below_a_limit_are_uniform_and_never_reach_it():
    counts = np.bincount(below(Key(0, 0).draws(Stream.SELECT, np.arange(100), 700).ravel(), 7))
    assert len(counts) == 7
    assert stats.chisquare(counts).pvalue > 0.001
    assert below(np.array([0, 2**31, ONES], np.uint32), 10).tolist() == [0, 5, 9]


def test_no_draw_is_below_impossibility_and_all_are_below_certainty():
    assert [threshold(0), threshold(0.25), threshold(1)] == [0, 2**30, ONES + 1]
