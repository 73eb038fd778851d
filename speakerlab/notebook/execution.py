"""Executing notebooks with papermill, in kernels of this interpreter that can all be stopped at once."""

import signal
import subprocess
import threading
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import papermill
from jupyter_client.kernelspec import KernelSpecManager
from jupyter_client.manager import AsyncKernelManager
from jupyter_core.utils import run_sync
from nbclient.exceptions import CellTimeoutError, DeadKernelError
from nbformat import NotebookNode

from speakerlab.notebook.config import RunConfig

CELL_TIMEOUT_S = 4 * 3600
KERNEL_START_TIMEOUT_S = 120
#: A kernel's ports are chosen before it binds them, so another process can take one in between.
KERNEL_START_ATTEMPT_COUNT = 3
#: At the default threshold, collections during imports and plotting take an eighth of a cached notebook's time.
KERNEL_STARTUP_CODE = "__import__('gc').set_threshold(200_000)"
MEMORY_ADVICE = "try a smaller --jobs, fewer notebooks at once or a smaller corpus"


@dataclass
class Execution:
    """A notebook with the outputs that it has so far, and a one-line description of its failure, if any."""

    notebook: NotebookNode
    failure: str = ""


class NotebookExecutor:
    """Executes notebooks from any number of threads."""

    def __init__(self) -> None:
        self._kernel_managers: list[AsyncKernelManager] = []
        self._stopped = threading.Event()

    def execute(
        self,
        notebook: NotebookNode,
        parameters: dict[str, Any],
        config: RunConfig,
        attempt_count: int = KERNEL_START_ATTEMPT_COUNT,
    ) -> Execution:
        """Execute `notebook` in the working directory, with `parameters` injected and `config` for its `Lab`.

        The kernel is started up to `attempt_count` times. No cell is executed twice.
        """
        execution, started_cells = Execution(notebook), list[NotebookNode]()

        def record_notebook(notebook: NotebookNode) -> None:
            execution.notebook = notebook  # papermill's copy, which it does not return after a failure

        def record_cell(cell: NotebookNode, **_: Any) -> None:
            if self._stopped.is_set():
                raise InterruptedError("the run was stopped")
            if "injected-parameters" not in cell.metadata.get("tags", []):
                started_cells.append(cell)

        try:
            papermill.execute_notebook(
                notebook, None, parameters, kernel_name="python3", language="python", progress_bar=False,
                start_timeout=KERNEL_START_TIMEOUT_S, execution_timeout=CELL_TIMEOUT_S,
                extra_arguments=[f"--IPKernelApp.code_to_run={KERNEL_STARTUP_CODE}"],
                kernel_manager_class=self._create_kernel_manager_class(config),
                on_notebook_start=record_notebook, on_cell_start=record_cell,
            )  # fmt: skip
            return execution
        except papermill.PapermillExecutionError as error:
            reason = f"{error.ename}: {error.evalue}"
            reason += f" (out of memory; {MEMORY_ADVICE})" if error.ename.endswith("MemoryError") else ""
        except DeadKernelError:
            reason = f"the kernel died, probably for lack of memory; {MEMORY_ADVICE}"
        except CellTimeoutError:
            reason = f"it exceeded the timeout of {CELL_TIMEOUT_S} s"
        except RuntimeError as error:  # from the kernel's start
            if attempt_count > 1 and not started_cells and not self._stopped.is_set():
                return self.execute(notebook, parameters, config, attempt_count - 1)
            reason = str(error)
        if started_cells:
            first_line = started_cells[-1].source.strip().partition("\n")[0][:60]
            reason = f"cell {len(started_cells)} ({first_line}) failed: {reason}"
        execution.failure = reason
        return execution

    def stop(self) -> None:
        """Kill every kernel with its child processes. A kernel that is still starting executes no cell."""
        self._stopped.set()
        for manager in self._kernel_managers:
            with suppress(RuntimeError, OSError, AssertionError):  # it has already exited
                run_sync(manager.signal_kernel)(getattr(signal, "SIGKILL", signal.SIGTERM))

    def _create_kernel_manager_class(self, config: RunConfig) -> type[AsyncKernelManager]:
        kernel_managers = self._kernel_managers

        class KernelManager(AsyncKernelManager):
            def __init__(self, **options: Any) -> None:
                # With no kernel directories, "python3" is this interpreter, whatever else is registered.
                super().__init__(kernel_spec_manager=KernelSpecManager(kernel_dirs=[]), cache_ports=True, **options)
                kernel_managers.append(self)

            async def start_kernel(self, **options: Any) -> None:  # type: ignore[override]
                streams = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
                await super().start_kernel(env=config.format_environment(), **streams, **options)

        return KernelManager
