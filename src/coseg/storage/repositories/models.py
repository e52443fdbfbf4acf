"""Fitted models, and their predictions in a run that has not been committed."""

from coseg.storage.connection import JSON_ITEMS, Repository, encode_list
from coseg.storage.group_state import GroupState


class ModelRepository(Repository):
    def save(self, model_key: str, cache_key: str, content: bytes) -> None:
        """`cache_key` identifies the descriptors that the model applies to."""
        self._sql.insert_row("lessons", model_key, cache_key, content)

    def load(self, model_key: str, cache_key: str) -> bytes | None:
        sql = "SELECT arrays FROM lessons WHERE key = ? AND described_as = ?"
        return next(iter(self._sql.select_column(sql, model_key, cache_key)), None)

    def delete_unreferenced(self) -> None:
        texts = self._sql.select_column("SELECT memory FROM groups UNION SELECT memory FROM step_groups")
        used_keys = (stage.model_key for text in texts for stage in GroupState.from_json(text).stages)
        self._sql.execute(f"DELETE FROM lessons WHERE key NOT IN {JSON_ITEMS}", encode_list(used_keys))

    def save_prediction(self, model_key: str, content_hash: str, segmentation_id: int) -> None:
        self._sql.insert_row("findings", model_key, content_hash, segmentation_id)

    def read_predictions(self, model_key: str) -> dict[str, int]:
        """Return the segmentation ids by content hash."""
        return dict(self._sql.execute("SELECT hash, drawing FROM findings WHERE lesson = ?", model_key))

    def has_predictions(self) -> bool:
        return bool(self._sql.execute("SELECT 1 FROM findings LIMIT 1"))

    def delete_predictions(self) -> None:
        self._sql.execute("DELETE FROM findings")
