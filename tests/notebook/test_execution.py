from unittest.mock import Mock

import nbformat
import pytest

from speakerlab.notebook import execution

START_ERROR = RuntimeError("Kernel didn't respond")


@pytest.mark.parametrize(("failure_count", "expected_failure"), [(2, ""), (3, str(START_ERROR))])
def test_a_kernel_is_started_up_to_three_times(monkeypatch, failure_count, expected_failure):
    execute_notebook = Mock(side_effect=[*[START_ERROR] * failure_count, None])
    monkeypatch.setattr(execution.papermill, "execute_notebook", execute_notebook)
    result = execution.NotebookExecutor().execute(nbformat.v4.new_notebook(), {}, Mock())
    assert result.failure == expected_failure
    assert execute_notebook.call_count == 3
