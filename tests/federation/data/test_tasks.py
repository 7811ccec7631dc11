import json

import pytest

from federation.data.tasks import Modality, Task, built_in_task


@pytest.mark.parametrize("written", ["xray", "X-ray", " X Ray "])
def test_a_modality_is_read_as_people_write_it(written):
    fields = built_in_task("ct-lung").model_dump() | {"modality": written}
    assert Task.model_validate_json(json.dumps(fields)).modality is Modality.XRAY
