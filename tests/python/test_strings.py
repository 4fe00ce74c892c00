"""Strings on their way to C and back."""

import ferry
import numpy as np
import pytest
from ferry._strings import pack_strings, read_strings


def there_and_back(values: object) -> np.ndarray:
    packed = pack_strings(values, "the input")
    return read_strings(packed.ctypes.data, packed.shape)


def test_strings_keep_their_shape_and_every_byte() -> None:
    result = there_and_back([["über", b"a\0"], ["", "b"]])
    assert result.tolist() == [["über".encode(), b"a\0"], [b"", b"b"]]
    assert there_and_back("alone").item() == b"alone"
    assert there_and_back(np.array([], str)).shape == (0,)


def test_numbers_are_not_taken_for_strings() -> None:
    with pytest.raises(ferry.Error, match="takes strings"):
        pack_strings([1, 2], "the input")
