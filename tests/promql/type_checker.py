"""InfluxData's type checker, which runs in Node."""

import json
import subprocess
from pathlib import Path


def are_standard(scripts):
    """For each dashboard script, whether the checker accepts it and it imports no package of Millrace's."""
    checker = ["node", str(Path(__file__).with_name("type_check.cjs"))]
    valid = json.loads(subprocess.run(checker, input=json.dumps(scripts), check=True, stdout=-1, text=True).stdout)
    return [ok and '"millrace/' not in script for ok, script in zip(valid, scripts, strict=True)]
