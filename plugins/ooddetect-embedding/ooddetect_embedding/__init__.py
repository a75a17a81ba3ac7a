"""The plugin's hooks. Even `ooddetect --help` loads this module, so each hook imports what it needs."""

import ooddetect


@ooddetect.hookimpl
def ooddetect_detectors() -> "list[type[ooddetect.Detector]]":
    from ooddetect_embedding.detectors import ColumnEmbedding

    return [ColumnEmbedding]
