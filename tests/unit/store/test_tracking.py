import json
import subprocess
import sys

from acdc_exp.config.options import Tracking
from acdc_exp.store.tracking import open_wandb_run


def test_offline_table_is_complete_and_independent_of_the_directorys_location(tmp_path):
    (original := tmp_path / "original").mkdir()
    with open_wandb_run(Tracking("offline", "p", None, None), original, {"mode": "eval"}) as logger:
        logger.table("images", ["n"], [{"n": n} for n in range(10_001)])
    moved = original.rename(tmp_path / "moved")
    command = [sys.executable, "-m", "wandb", "leet", "inspect", "--json", moved / "wandb"]
    records = subprocess.run(command, capture_output=True, check=True, text=True).stdout
    (file,) = moved.glob("wandb/offline*/files/media/table/*.json")
    assert len(json.loads(file.read_bytes())["data"]) == 10_001
    assert f'"media/table/{file.name}"' in records and "artifact" not in records.lower()
