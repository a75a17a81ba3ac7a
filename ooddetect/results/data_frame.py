"""A DataFrame from whole blocks of columns, several times as fast as pandas makes one column by column."""

from collections.abc import Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd

from ooddetect.results import COLUMN_TYPES

PANDAS_2 = pd.__version__.startswith("2.")

if PANDAS_2:
    from pandas._libs.internals import BlockPlacement
    from pandas.core.internals.blocks import new_block_2d
    from pandas.core.internals.managers import BlockManager

    def create_dataframe_from_blocks(blocks: Any, index: pd.Index, columns: pd.Index) -> pd.DataFrame:
        made = [new_block_2d(values, BlockPlacement(positions)) for values, positions in blocks]
        return pd.DataFrame._from_mgr(BlockManager(made, [columns, index], False), [columns, index])
else:
    from pandas.api.internals import create_dataframe_from_blocks  # type: ignore[no-redef]


def frame_of(columns: tuple[tuple[str, type], ...], blocks: Mapping[type, np.ndarray]) -> pd.DataFrame:
    """Join a Table's blocks, with nullable flags and integers."""
    names, positions = _arrangement(columns, not PANDAS_2 or pd.get_option("future.infer_string"))
    count = blocks[str].shape[1]
    encodable = [text and text.encode(errors="replace").decode() for text in blocks[str].ravel().tolist()]
    unknown = np.isnan(blocks[int])
    whole: dict[type, np.ndarray] = {float: blocks[float] + 0.0}
    one_by_one: dict[type, Any] = {
        int: map(pd.arrays.IntegerArray, np.where(unknown, 0, blocks[int]).astype(np.int64), unknown),
        bool: map(pd.arrays.BooleanArray, blocks[bool] > 0, np.isnan(blocks[bool])),
    }
    if isinstance(names.dtype, pd.StringDtype):
        texts = pd.array(np.array(encodable, object), names.dtype)
        one_by_one[str] = [texts[place * count : (place + 1) * count] for place in range(len(blocks[str]))]
    else:
        whole[str] = np.array(encodable, object).reshape(blocks[str].shape)
    parts = [(block, positions[kind].copy()) for kind, block in whole.items() if len(block)]
    for kind, arrays in one_by_one.items():
        parts += zip(arrays, positions[kind][:, None].copy(), strict=True)
    return create_dataframe_from_blocks(parts, pd.RangeIndex(count), names.view())


@lru_cache(maxsize=32)
def _arrangement(
    columns: tuple[tuple[str, type], ...], infer_string: bool
) -> tuple[pd.Index, dict[type, np.ndarray]]:
    """Return the names, which show how pandas holds text under that option, and where each type stands."""
    positions = {kind: np.flatnonzero([own is kind for _, own in columns]) for kind in COLUMN_TYPES}
    return pd.Index([name for name, _ in columns]), positions
