"""Logs as one JSON object a line, on standard error."""

import json
import logging
from datetime import UTC, datetime

log = logging.getLogger("argand")


class JsonFormatter(logging.Formatter):
    """A record's `fields`, given through `extra`, become the object's, and `moment` its time."""

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(getattr(record, "moment", record.created), UTC)
        line = {
            "time": moment.isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info:
            line["traceback"] = self.formatException(record.exc_info)
        return json.dumps(line)


def configure_logs(level: str) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    log.setLevel(level.upper())
