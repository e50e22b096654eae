"""OpenVINO with its telemetry off. Import it from here only.

Merely importing openvino sends an event to Google Analytics and leaves a client id in the home folder. Releases before
the opt-out variable are covered too: they fall back on a stub where their telemetry package cannot be imported.
"""

import os
import sys

os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]

import openvino as ov  # noqa: E402
from openvino import opset13 as ops  # noqa: E402
from openvino import passes  # noqa: E402

__all__ = ["ops", "ov", "passes"]
